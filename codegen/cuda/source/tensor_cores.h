// The CUDA text that attention and the grouped product share.
#pragma once

#include "codegen/cuda/source/printer.h"

namespace ingot::codegen::cuda {

inline constexpr std::string_view kAsyncCopy =
#include "codegen/cuda/source/async_copy.cu.inc"
    ;
/// Needs an `elementDefinition`.
inline constexpr std::string_view kSquares =
#include "codegen/cuda/source/squares.cu.inc"
    ;

/// Names the type of the products' operands, for C++ and for PTX.
inline std::string elementDefinition(mlir::Type element) {
  return fmt::format("using Element = {0};\n#define ELEMENT_NAME \"{0}\"\n",
                     typeName(element).str());
}

} // namespace ingot::codegen::cuda
