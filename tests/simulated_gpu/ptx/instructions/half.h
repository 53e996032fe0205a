// The two 16-bit float formats, written apart from the product's conversions so as to check them.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace ingot::sim {

/// The NaN that a GPU's conversions produce, in either format.
constexpr uint16_t kHalfNan = 0x7fff;

struct F16 {
  static float widen(uint16_t bits) { return std::bit_cast<_Float16>(bits); }
  static uint16_t narrow(float value) {
    return std::isnan(value) ? kHalfNan : std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  }
};

struct Bf16 {
  static float widen(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
  static uint16_t narrow(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t odd = (bits >> 16) & 1;
    return std::isnan(value) ? kHalfNan : static_cast<uint16_t>((bits + 0x7fff + odd) >> 16);
  }
};

} // namespace ingot::sim
