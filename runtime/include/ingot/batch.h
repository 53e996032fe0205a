#pragma once

#include <ingot/types.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace ingot {

/// A graph input's name and its elements, which stay in the caller's memory.
struct Feed {
  Feed(std::string name, std::span<const float> values)
      : name(std::move(name)), dtype(f32), bytes(std::as_bytes(values)) {}
  Feed(std::string name, std::span<const int32_t> values)
      : name(std::move(name)), dtype(i32), bytes(std::as_bytes(values)) {}
  /// For a boolean input; anything but 0 is true.
  Feed(std::string name, std::span<const uint8_t> values)
      : name(std::move(name)), dtype(boolean), bytes(std::as_bytes(values)) {}

  std::string name;
  DType dtype;
  std::span<const std::byte> bytes;
};

/// The inputs of one micro-batch: `Batch{{"x", features}, {"y", targets}}`.
using Batch = std::vector<Feed>;

} // namespace ingot
