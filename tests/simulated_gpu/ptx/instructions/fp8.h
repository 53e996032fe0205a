// The two fp8 formats, by searching their numbers, so as to check the product's bit arithmetic.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

namespace ingot::sim {

template <int FractionBits, int Bias, int LargestBits> struct Fp8 {
  static float widen(uint8_t bits) {
    const int code = bits & 0x7f;
    const bool isInfinite = code % (1 << FractionBits) == 0;
    const float magnitude = code <= LargestBits ? numbers()[code] : isInfinite ? INFINITY : NAN;
    return bits >= 0x80 ? -magnitude : magnitude;
  }

  /// As `cvt.rn.satfinite`.
  static uint8_t narrow(float value) {
    if (std::isnan(value))
      return 0x7f;
    const auto& all = numbers();
    const float magnitude = std::min(std::abs(value), all.back());
    auto code = std::ranges::lower_bound(all, magnitude) - all.begin();
    if (code > 0) {
      const float middle = (all[code - 1] + all[code]) / 2;
      code -= magnitude < middle || (magnitude == middle && code % 2 == 1) ? 1 : 0;
    }
    return code + (std::signbit(value) ? 0x80 : 0);
  }

private:
  /// Those that are finite and not negative, by their bits.
  static const auto& numbers() {
    static const auto kNumbers = [] {
      constexpr int kOne = 1 << FractionBits;
      std::array<float, LargestBits + 1> all = {};
      for (int code = 0; code <= LargestBits; ++code)
        all[code] = std::ldexp(static_cast<float>(code < kOne ? code : kOne + (code % kOne)),
                               std::max(code / kOne, 1) - Bias - FractionBits);
      return all;
    }();
    return kNumbers;
  }
};

using E4m3 = Fp8<3, 7, 0x7e>;
using E5m2 = Fp8<2, 15, 0x7b>;

} // namespace ingot::sim
