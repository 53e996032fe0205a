#pragma once

#include "passes/numerics/loss/row_region.h"

namespace ingot::passes {

/// The rows of one chunk of a head's logits. They follow from its shape and the device alone.
int64_t chunkRowsOf(MatmulOp head);

/// Runs the region on one chunk of rows after another, and erases the entry point's dead ops.
void runInChunks(const RowRegion& region);

} // namespace ingot::passes
