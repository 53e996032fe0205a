// The ops, forward and backward, that work on a head's logits row by row.
#pragma once

#include "ir/builder.h"

#include <llvm/ADT/MapVector.h>

namespace ingot::passes {

using namespace ingot::ir;

/// The neighbouring axes of a tensor that number the logits' rows, but for those of size 1: {0} in
/// [rows, classes], {0, 1} in [batch, time, 1] and {1} in [classes, rows].
using RowAxes = Dims;

/// How an op runs on some of the rows.
struct RowForm {
  /// Empty for an operand that every row needs whole.
  SmallVector<RowAxes, 3> operands;
  /// Empty if the op reduces over the rows.
  RowAxes result;
};

/// The form in which an op gives the rows of its result that lie along `axes`, if it has one.
std::optional<RowForm> formGiving(Operation* op, const RowAxes& axes);

struct RowRegion {
  struct Member {
    RowForm form;
    /// An op that needs all rows of something else in the region runs in a later sweep than that.
    int sweep = 0;
  };

  /// The heads must have equally many rows. Nothing if an op needs all their logits at once.
  static std::optional<RowRegion> around(ArrayRef<MatmulOp> heads);

  /// Null for a value that is not the result of a member.
  const Member* memberGiving(Value value) const;
  /// Whether a tensor has about the size of the logits, and so must never be stored whole.
  bool isWide(Value value) const;

  SmallVector<MatmulOp, 2> heads;
  /// In the order of the entry point.
  llvm::MapVector<Operation*, Member> members;
  int sweeps = 1;
};

} // namespace ingot::passes
