// The places that a tensor with a part for each of E experts can be in, among N ranks with L = E /
// N experts each. Its axis 0 is a multiple of E.
//
//   at home   [E, ...]   what this rank's micro-batch gives, as in the program for one rank
//   away      [E, ...]   this rank's experts' parts from all N micro-batches, as (expert, source)
//   own       [L, ...]   this rank's experts' parts of the tensor at home
//   summed    [L, ...]   the tensor away, summed over the sources
#pragma once

#include "ir/sharding.h"
#include "passes/passes.h"

namespace ingot::passes {

/// Builds a value of one entry point in another place, once, next to the op that makes it at home.
/// The new ops may come before their operands.
class ExpertPlacement {
public:
  ExpertPlacement(Symbols& symbols, Function entry, RankGroup group, int64_t experts);

  /// Whether it is a state that the ranks share out.
  bool isSplit(llvm::StringRef state) const;
  /// Whether an op is the experts' work on tokens, which is done where the experts are.
  bool runsAway(Operation* op) const;

  Value own(Value value);
  Value summed(Value value);
  /// For the result of an op that runs away.
  Value broughtHome(Value value);
  /// For the read of a split state.
  Value gathered(Value value);

private:
  using Copies = llvm::DenseMap<Value, Value>;

  bool isMarked(Operation* op) const;
  /// Each expert's part of the results comes from its part of the operands alone.
  bool worksByPart(Operation* op) const;
  bool hasParts(Value value) const;
  /// [E, ...] as [first, second, ...]
  Dims regrouped(Value value, int64_t first, int64_t second) const;
  mlir::RankedTensorType ownType(Value value) const;
  Builder builderAt(Value value) const;
  Value position();

  Value away(Value value);
  Value makeAway(Value value);
  Value makeOwn(Value value);
  Value ownPositions(Builder& b, RandomOp random);
  /// Clones `op` onto other operands, and records its results.
  Value cloneInto(Copies& copies, Operation* op, ArrayRef<Value> operands);
  /// [E, rows, columns] away, as [L, N rows, columns]
  Value joinedRows(Builder& b, Value value);
  Value randomAway(Builder& b, RandomOp random);
  Value indicesAway(Builder& b, Operation* lookup);

  Symbols& symbols_;
  Function entry_;
  RankGroup group_;
  int64_t experts_;
  int64_t local_;
  /// Values that differ among the ranks, and those that differ only as the experts' weights do.
  llvm::DenseSet<Value> varying_;
  llvm::DenseSet<Value> weights_;
  Copies away_, own_, summed_;
  Value position_;
};

} // namespace ingot::passes
