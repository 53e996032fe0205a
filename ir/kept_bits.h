// The layout of attention's `kept`: one bit for each probability, set if dropout keeps it. It is
// i32 [B, H, tiles, Q, 2], where a tile is 64 keys. A tile's groups of four keys go to its two
// words in turn, from the low bits up. That is how a GPU's lanes draw them, so a warp stores whole
// lines.
#pragma once

#include "ir/ops.h"

namespace ingot::ir {

inline constexpr int64_t kKeysOfKeptTile = 64;

/// For an `attention` or its gradient.
inline mlir::RankedTensorType keptTypeOf(Operation* op) {
  const ArrayRef<int64_t> q = shapeOf(op->getOperand(0));
  const int64_t tiles = llvm::divideCeilSigned(shapeOf(op->getOperand(1))[1], kKeysOfKeptTile);
  return mlir::RankedTensorType::get({q[0], q[2], tiles, q[1], 2},
                                     mlir::IntegerType::get(op->getContext(), 32));
}

/// Where a key's bit is among those of its query.
struct KeptBit {
  explicit KeptBit(int64_t key)
      : tile(key / kKeysOfKeptTile), word(key / 4 % 2),
        mask(uint32_t{1} << (key % kKeysOfKeptTile / 8 * 4 + key % 4)) {}

  int64_t tile, word;
  uint32_t mask;
};

} // namespace ingot::ir
