// Register blocks: several vectors that cover a small box of a kernel's space, and are computed
// together. They serve where vectors along the last axis alone would be mostly empty, would be
// gathered, or would load the same values again and again.
//
//   outer {}, inner {rows: 16, columns: 3}        three full vectors of a narrow matrix
//   outer {rows: 16}, inner {columns: 16}         a square, in which an operand can be transposed
//   outer {columns: 3}, inner {rows: 16}          a vector for each column, to reduce the rows
#pragma once

#include "codegen/cpu/evaluator.h"
#include "codegen/cpu/routing.h"

namespace ingot::codegen::cpu {

/// `count` positions of an axis, `step` apart.
struct Extent {
  int64_t axis;
  int64_t count;
  int64_t step = 1;
};

using Extents = llvm::SmallVector<Extent, 3>;

/// For each point of `outer`, the points of `inner` in row-major order, cut into vectors.
struct Block {
  int64_t points() const;
  int64_t vectors(int64_t lanes) const;
  bool spans(int64_t axis) const;
  /// Where an index map takes the lanes, counted from where it takes the block's corner.
  std::vector<Offsets> offsets(const ir::Layout& at, int64_t lanes) const;
  Block mapped(llvm::function_ref<Extent(Extent)> map) const;

  Extents outer;
  Extents inner;
};

/// The last axes of `sizes`, as far as they fill whole vectors, or else at most so many vectors.
Extents foldIntoLanes(llvm::ArrayRef<int64_t> sizes, int64_t lanes, int64_t mostVectors);
/// The most vectors in a block of this kernel that keep its code short.
int64_t mostVectorsOf(const Kernel& kernel);

/// Runs `body` for [begin, end) of an axis in parts of `count`. `begin` is a multiple of that, and
/// so is `end` unless it is `size`; the last part is then shorter.
void forParts(KernelBuilder& k, const Blocks& parts, Val begin, Val end,
              llvm::function_ref<void(Val start, int64_t count)> body);

/// Covers a space by blocks, about so many in a task, and runs `body` for those of the kernel's
/// task. Blocks at an edge are smaller. Returns the number of tasks.
int64_t forBlocks(KernelBuilder& k, llvm::ArrayRef<int64_t> sizes, const Block& block,
                  int64_t blocksInTask,
                  llvm::function_ref<void(const Vals& corner, const Block& block)> body);

/// An `Evaluator` for all vectors of a block. It emits op by op, so that the vectors' chains
/// overlap, and what several have in common only once.
class BlockEvaluator {
public:
  /// `corner` stands at the block's first point, with all lanes equal.
  BlockEvaluator(KernelBuilder& k, Evaluator corner, Block block)
      : k_(k), corner_(std::move(corner)), block_(std::move(block)) {}

  Vals operator[](mlir::Value value);
  void give(mlir::Value leaf, const Vals& vectors) { known_[leaf] = vectors; }
  /// Computes all the values, and only then stores them.
  void store(llvm::ArrayRef<Store> stores);

private:
  /// These two give nothing for a value that is the same at all points.
  Vals emitLeaf(mlir::BlockArgument value);
  Vals emitOp(mlir::Operation* op);

  KernelBuilder& k_;
  Evaluator corner_;
  Block block_;
  llvm::DenseMap<mlir::Value, Vals> known_;
  llvm::DenseSet<mlir::Value> uniform_;
};

} // namespace ingot::codegen::cpu
