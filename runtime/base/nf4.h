// NF4, as in bitsandbytes: a block of 64 numbers is its largest magnitude, the scale, and for each
// number the code of the nearest of 16 levels. A block is stored as nine 32-bit words: 32 bytes of
// codes, the first of two in the high nibble, and then the scale's f32.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace ingot::nf4 {

inline constexpr int64_t kBlock = 64;
inline constexpr int64_t kCodesInWord = 8;
inline constexpr int64_t kBlockWords = (kBlock / kCodesInWord) + 1;

/// Quantiles of the normal distribution, scaled to [-1, 1].
inline constexpr std::array kLevels = {-1.0F,
                                       -0.6961928009986877F,
                                       -0.5250730514526367F,
                                       -0.39491748809814453F,
                                       -0.28444138169288635F,
                                       -0.18477343022823334F,
                                       -0.09105003625154495F,
                                       0.0F,
                                       0.07958029955625534F,
                                       0.16093020141124725F,
                                       0.24611230194568634F,
                                       0.33791524171829224F,
                                       0.44070982933044434F,
                                       0.5626170039176941F,
                                       0.7229568362236023F,
                                       1.0F};

/// The words that hold so many numbers. The last block may be short.
constexpr int64_t wordsFor(int64_t count) { return (count + kBlock - 1) / kBlock * kBlockWords; }
/// The same in bytes, for the bytes of f32 numbers.
constexpr size_t bytesFor(size_t bytes) {
  return wordsFor(static_cast<int64_t>(bytes / sizeof(float))) * sizeof(uint32_t);
}
/// The lowest bit of a word's code number `position`.
constexpr uint32_t shiftOf(uint32_t position) { return (position * 4) ^ 4U; }

/// `values` are f32, and `words` has room for `wordsFor` them. Quantising what `expand` gives
/// yields the same words again.
void quantize(std::span<const std::byte> values, std::span<std::byte> words);
void expand(std::span<const std::byte> words, std::span<std::byte> values);

} // namespace ingot::nf4
