#include "runtime/base/nf4.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace ingot::nf4 {

namespace {

struct Block {
  std::array<uint8_t, kBlock / 2> codes;
  float scale;
};
static_assert(sizeof(Block) == kBlockWords * sizeof(uint32_t));

using Values = std::array<float, kBlock>;

/// Below this scale some levels would give subnormals, which kernels take for zero.
constexpr float kLeastScale = 0x1p-122F;

/// Compared as integers, a NaN is the largest, and so shows in all of its block.
float largestMagnitude(const Values& values) {
  int32_t largest = 0;
  for (const float value : values)
    largest = std::max(largest, std::bit_cast<int32_t>(value) & INT32_MAX);
  return std::bit_cast<float>(largest);
}

Block quantizeBlock(Values values) {
  const float largest = largestMagnitude(values);
  Block block = {{}, largest < kLeastScale ? 0 : largest};
  const float inverse = block.scale == 0 ? 0 : 1 / block.scale;
  for (float& value : values)
    value *= inverse;
  std::array<int32_t, kBlock> codes = {};
  for (size_t level = 1; level < kLevels.size(); ++level) {
    const float middle = (kLevels[level - 1] + kLevels[level]) / 2;
    for (size_t i = 0; i < kBlock; ++i)
      codes[i] += values[i] > middle ? 1 : 0;
  }
  for (size_t i = 0; i < block.codes.size(); ++i)
    block.codes[i] = static_cast<uint8_t>((codes[2 * i] << 4) | codes[(2 * i) + 1]);
  return block;
}

} // namespace

void quantize(std::span<const std::byte> values, std::span<std::byte> words) {
  for (size_t index = 0; index < words.size() / sizeof(Block); ++index) {
    Values own = {};
    const auto rest = values.subspan(index * sizeof own);
    std::memcpy(own.data(), rest.data(), std::min(rest.size(), sizeof own));
    const Block block = quantizeBlock(own);
    std::memcpy(&words[index * sizeof block], &block, sizeof block);
  }
}

void expand(std::span<const std::byte> words, std::span<std::byte> values) {
  for (size_t index = 0; index < words.size() / sizeof(Block); ++index) {
    Block block = {};
    std::memcpy(&block, &words[index * sizeof block], sizeof block);
    Values own;
    for (size_t i = 0; i < block.codes.size(); ++i) {
      own[2 * i] = kLevels[block.codes[i] >> 4U] * block.scale;
      own[(2 * i) + 1] = kLevels[block.codes[i] & 15U] * block.scale;
    }
    const auto rest = values.subspan(index * sizeof own);
    std::memcpy(rest.data(), own.data(), std::min(rest.size(), sizeof own));
  }
}

} // namespace ingot::nf4
