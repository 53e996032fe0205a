#pragma once

#include <cstdint>
#include <span>

namespace ingot::passes {

/// Bytes that are needed from one launch to another, both included.
struct Block {
  int64_t bytes;
  int64_t first;
  int64_t last;
  int64_t offset = 0;
};

/// Places the largest blocks first, each at the lowest offset that is free for all its launches.
/// Returns the extent.
int64_t pack(std::span<Block> blocks);

} // namespace ingot::passes
