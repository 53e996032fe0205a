// From the element types that data comes in to those of a program's inputs.
#pragma once

#include <ingot/types.h>

#include <cstddef>
#include <span>

namespace ingot {

/// Returns false for a value that the input's type cannot hold. `from` need not be aligned.
using Convert = bool (*)(std::span<const std::byte> from, std::span<std::byte> to);

struct Conversion {
  /// The data's type in a safetensors header, and in PyTorch.
  std::string_view stored, torch;
  DType input;
  Convert convert;
};

/// One for each type of data.
std::span<const Conversion> conversions();

} // namespace ingot
