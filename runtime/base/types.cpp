#include "runtime/base/element_types.h"

#include <fmt/format.h>

#include <array>
#include <functional>
#include <numeric>

namespace ingot {

int64_t elementCount(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::string_view toString(DType dtype) { return elementTypeOf(dtype).name; }

std::string toString(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

std::string formatBytes(uint64_t bytes) {
  if (bytes < 1_KiB)
    return fmt::format("{} B", bytes);
  constexpr std::array<std::string_view, 6> kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double count = static_cast<double>(bytes) / 1_KiB;
  size_t unit = 0;
  for (; count >= 1_KiB; ++unit)
    count /= 1_KiB;
  return fmt::format("{:.2f} {}", count, kUnits.at(unit));
}

} // namespace ingot
