#include "training/data/conversions.h"

#include "runtime/base/elements.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

namespace ingot {

namespace {

using Bytes = std::span<const std::byte>;

bool copyElements(Bytes from, std::span<std::byte> to) {
  std::ranges::copy(from, to.begin());
  return true;
}

template <DType Half> bool widenElements(Bytes from, std::span<std::byte> to) {
  convertElements(Half, from, f32, to);
  return true;
}

template <class From, class To> bool castElements(Bytes from, std::span<std::byte> to) {
  for (size_t i = 0; i < to.size() / sizeof(To); ++i) {
    From stored;
    std::memcpy(&stored, &from[i * sizeof(From)], sizeof stored);
    if constexpr (std::is_integral_v<To>) {
      if (!std::in_range<To>(stored))
        return false;
    } else if (std::isfinite(stored) && std::abs(stored) > std::numeric_limits<To>::max()) {
      return false;
    }
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8_t here is a number, and keeps its sign.
    const auto value = static_cast<To>(stored);
    std::memcpy(&to[i * sizeof(To)], &value, sizeof value);
  }
  return true;
}

constexpr auto kConversions = std::to_array<Conversion>({
    {"F32", "float32", f32, copyElements},
    {"F16", "float16", f32, widenElements<f16>},
    {"BF16", "bfloat16", f32, widenElements<bf16>},
    {"F64", "float64", f32, castElements<double, float>},
    {"I32", "int32", i32, copyElements},
    {"I64", "int64", i32, castElements<int64_t, int32_t>},
    {"I16", "int16", i32, castElements<int16_t, int32_t>},
    {"I8", "int8", i32, castElements<int8_t, int32_t>},
    {"U64", "uint64", i32, castElements<uint64_t, int32_t>},
    {"U32", "uint32", i32, castElements<uint32_t, int32_t>},
    {"U16", "uint16", i32, castElements<uint16_t, int32_t>},
    {"U8", "uint8", i32, castElements<uint8_t, int32_t>},
    {"BOOL", "bool", boolean, copyElements},
});

} // namespace

std::span<const Conversion> conversions() { return kConversions; }

} // namespace ingot
