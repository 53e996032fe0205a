#pragma once

#include "codegen/cpu/evaluator.h"
#include "ir/grouped.h"

namespace ingot::codegen::cpu {

/// Finds the rows of a sorted grouped product's G groups, as the kernel runs. The rows after the
/// last group count as the group G. Whatever the operand holds, no row is out of range.
class RowGroups {
public:
  /// Nothing unless the kernel's anchor is a grouped product.
  static std::optional<RowGroups> of(KernelBuilder& k);

  const ir::Grouped* operator->() const { return &product_; }

  Val begin(Val group) const;
  Val end(Val group) const { return atLeast(begin(group + 1), begin(group)); }
  Val groupOf(Val row) const;
  /// Stands at a group's matrix of a grouped_matmul, and for the group G at any.
  Evaluator matrixOf(Val group) const;

  /// Up to `most` rows of one group; no rows if `begin` is `end`.
  struct Piece {
    Val group, begin, end;
  };
  /// So many numbers are enough for all pieces. The spare ones lie evenly among the others.
  int64_t piecesOf(int64_t most) const { return product_.count + (product_.rows / most) + 1; }
  /// A group's pieces are about equal, and all but its last have a multiple of `unit` rows.
  Piece piece(Val number, int64_t most, int64_t unit) const;

private:
  RowGroups(KernelBuilder& k, const ir::Grouped& product) : k_(k), product_(product) {}

  /// The last group whose key is at most `wanted`. Keys must ascend.
  Val search(Val wanted, llvm::function_ref<Val(Val group)> keyOf) const;

  KernelBuilder& k_;
  ir::Grouped product_;
};

} // namespace ingot::codegen::cpu
