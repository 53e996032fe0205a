#pragma once

#include "passes/memory/liveness.h"

#include <span>

namespace ingot::passes {

struct Block : LiveRange {
  int64_t offset = 0;
};

/// Places the largest blocks first, each at the lowest offset that is free for all its launches.
/// Returns the extent.
int64_t pack(std::span<Block> blocks);

} // namespace ingot::passes
