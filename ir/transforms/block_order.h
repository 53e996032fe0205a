#pragma once

#include <llvm/ADT/DenseMap.h>
#include <mlir/IR/Block.h>

namespace ingot::passes {

/// The order of a block's ops while they move. MLIR's `isBeforeInBlock` numbers the whole block
/// again after each move.
class BlockOrder {
public:
  explicit BlockOrder(mlir::Block& block) : block_(block) { renumber(); }

  bool isBefore(mlir::Operation* a, mlir::Operation* b) const {
    return positions_.at(a) < positions_.at(b);
  }
  void moveBefore(mlir::Operation* op, mlir::Operation* place);

private:
  void renumber();

  mlir::Block& block_;
  llvm::DenseMap<mlir::Operation*, int64_t> positions_;
};

} // namespace ingot::passes
