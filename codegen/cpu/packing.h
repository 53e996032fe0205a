#pragma once

#include "codegen/cpu/evaluator.h"

namespace ingot::codegen::cpu {

/// What completes the last pair of an odd number of terms. With one kind on each side of a product,
/// their term is -0, which changes no sum.
enum class Padding : uint8_t { zero, negativeZero };

/// Positions [begin, end) of one axis of an operand.
struct Range {
  /// Counted from `begin`.
  Val wordOf(Val position) const { return (position - begin) / perWord; }

  int64_t axis;
  /// The axis's whole size.
  int64_t size;
  Val begin;
  Val end;
  /// Whether `end` may lie beyond `size`, or `begin` between two multiples of a vector's positions.
  bool mayPassEnd = false;
  /// 2 for the depth of a bf16 operand that is packed in pairs; `begin` is then even.
  int64_t perWord = 1;
  Padding padding = Padding::zero;
  /// `end` stands for `size`, and `begin` may be any position: the rows of one group.
  bool isRagged = false;
};

/// Receives the words of one row from one column on, both counted in words from the block's corner.
using Put = llvm::function_ref<void(Val row, Val column, Val vector)>;

/// Whether a value of the scalar body is quicker to load with the lanes along `axis` than `other`.
bool runsAlong(const Kernel& kernel, mlir::Value value, int64_t axis, int64_t other);

/// Reads a block of `value` as vectors of words along its columns, however it lies in memory: what
/// runs along the rows is transposed in registers. Both ranges may be rounded up to whole vectors.
/// What lies beyond an axis's size is zero or a copy of something within.
void pack(KernelBuilder& k, const Evaluator& outer, mlir::Value value, const Range& rows,
          const Range& columns, Put put);

/// Reads the word of `rows` at `position`, for the vector of `columns` from each of `starts` on.
Vals wordsAcross(const Evaluator& outer, mlir::Value value, const Range& rows, Val position,
                 const Range& columns, llvm::ArrayRef<Val> starts);

} // namespace ingot::codegen::cpu
