// The host's random numbers. Like the kernels', they are a function of a key and a counter, so
// there is no state to save, and they are the same under every standard library.
#pragma once

#include <cstdint>

namespace ingot {

class RandomStream {
public:
  explicit RandomStream(uint64_t seed) : key_(mix(seed)) {}

  /// An independent stream for each `index`.
  RandomStream fork(uint64_t index) const { return RandomStream(bits(index)); }

  /// SplitMix64's output at `counter`.
  uint64_t bits(uint64_t counter) const { return mix(key_ + ((counter + 1) * 0x9e3779b97f4a7c15)); }
  /// In [0, limit). The bias is at most limit / 2^64.
  int64_t below(int64_t limit, uint64_t counter) const {
    return static_cast<int64_t>(bits(counter) % limit);
  }
  /// In [0, 1).
  double uniform(uint64_t counter) const {
    return static_cast<double>(bits(counter) >> 11U) * 0x1p-53;
  }

private:
  static uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27U)) * 0x94d049bb133111eb;
    return x ^ (x >> 31U);
  }

  uint64_t key_;
};

} // namespace ingot
