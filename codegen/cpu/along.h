// The emitters of the ops in ir/ods/along.td, and what they share. Most compute a piece of a line
// into scratch memory, and then run what is fused behind the op on vectors of that piece.
#pragma once

#include "codegen/cpu/emitters.h"

namespace ingot::codegen::cpu {

int64_t emitGatherAlong(KernelBuilder& k);
int64_t emitScatterAlong(KernelBuilder& k);
int64_t emitCumulate(KernelBuilder& k);
int64_t emitArgsort(KernelBuilder& k);

namespace along {

/// A piece of a line that stays in the L1 cache.
inline constexpr int64_t kPiece = 2048;
/// The columns of a task that walks down the axis before the last.
inline constexpr int64_t kMostColumns = 512;

inline int64_t lastAxis(const KernelBuilder& k) { return std::ssize(k.kernel.space) - 1; }

inline Vals with(Vals indices, Val next) {
  indices.push_back(next);
  return indices;
}

/// Scratch memory for `count` elements of any type, and for a vector to overhang them.
Pointer scratchOf(KernelBuilder& k, int64_t count, mlir::Type element);

/// One element of an operand of the anchor, in all lanes.
Val elementAt(KernelBuilder& k, mlir::Value operand, const Vals& indices);
/// One of its i32 elements, as an index.
Val indexAt(KernelBuilder& k, mlir::Value operand, const Vals& indices);
/// A vector along its last axis.
Val vectorAt(KernelBuilder& k, mlir::Value operand, const Vals& row, Val column, Mask mask);

/// Whether each index serves a whole row, which can then move as vectors.
bool movesRows(const KernelBuilder& k, mlir::Value indices, int64_t axis);

/// Runs `body`, with vectors of one lane, on each of the first `count` of the i32 `indices`.
void forEachLane(KernelBuilder& k, Val indices, int64_t count,
                 llvm::function_ref<void(int64_t lane, Val index)> body);

/// Runs the kernel's stores for columns [begin, end) of a row, which `piece` holds.
void storePiece(KernelBuilder& k, const Vals& row, Val begin, Val end, Pointer piece);

/// The points of the space before `axis`, each of which takes `work`, in blocks of about a task.
struct Outer {
  Outer(const KernelBuilder& k, int64_t axis, int64_t work)
      : sizes(llvm::ArrayRef(k.kernel.space).take_front(axis)),
        blocks{ir::product(sizes), std::max<int64_t>(kTaskElements / work, 1)} {}

  void forEach(KernelBuilder& k, Val block, llvm::function_ref<void(const Vals&)> body) const;

  llvm::ArrayRef<int64_t> sizes;
  Blocks blocks;
};

} // namespace along
} // namespace ingot::codegen::cpu
