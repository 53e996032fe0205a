// Which large tables a step changes only in the rows that it looks up.
#pragma once

#include "ir/module.h"

namespace ingot::ir {

/// The scatters onto zeros that give a table's gradient, in order; none if it has other terms.
SmallVector<ScatterAddOp> lookupsBehind(Value gradient);

/// What the values of an apply entry are in a row whose gradient is zero. It takes the rule's word
/// that finite values stay finite, so that zero times anything is zero.
class IdleRows {
public:
  /// Weight decays that are declared as 0. A fact holds only while the host leaves them so.
  using Decays = SmallVector<StateOp, 1>;

  IdleRows(Function apply, const Symbols& symbols, StateOp gradient);

  /// Whether `value` has the table's rows, and is zero in the idle ones whatever the decays are.
  bool isZero(Value value) const;
  /// If the write leaves the idle rows of its state as they are: the decays that this rests on.
  std::optional<Decays> leavesAlone(WriteOp write) const;

private:
  struct Fact {
    std::optional<double> number;
    /// An earlier value that it equals, or else the value itself.
    Value same;
    Decays decays = {};
    /// Whether it is known in every row, as a scalar is, so that any view keeps it.
    bool holdsEverywhere = false;
  };

  Fact factOf(Value value) const;
  std::optional<Fact> infer(Operation* op) const;
  std::optional<Fact> inferArithmetic(Operation* op) const;

  const Symbols& symbols_;
  StateOp gradient_;
  int64_t rows_;
  llvm::DenseMap<Value, Fact> facts_;
};

/// The gradients of the step's tables that are large beside a micro-batch's lookups, get nothing
/// but those lookups' gradients, and keep their idle rows. No plan changes the answer.
SmallVector<StateOp> rowSparseGradients(Function apply, Symbols& symbols);

} // namespace ingot::ir
