// Between MLIR's element types and the rows of runtime/base/element_types.h.
#pragma once

#include "ir/ops.h"
#include "runtime/base/element_types.h"

namespace ingot::ir {

inline Type elementType(mlir::MLIRContext& context, DType dtype) {
  mlir::Builder b(&context);
  const std::array<Type, kElementTypes.size()> types = {b.getF32Type(),
                                                        b.getBF16Type(),
                                                        b.getF16Type(),
                                                        b.getI32Type(),
                                                        b.getI1Type(),
                                                        b.getType<mlir::Float8E4M3FNType>(),
                                                        b.getType<mlir::Float8E5M2Type>()};
  return types.at(static_cast<size_t>(dtype));
}

inline DType dtypeOf(Type element) {
  return llvm::find_if(kElementTypes,
                       [&](const ElementType& row) {
                         return elementType(*element.getContext(), row.dtype) == element;
                       })
      ->dtype;
}
inline DType dtypeOf(Value value) { return dtypeOf(elementOf(value)); }

inline std::string_view nameOf(Type element) { return elementTypeOf(dtypeOf(element)).name; }

} // namespace ingot::ir
