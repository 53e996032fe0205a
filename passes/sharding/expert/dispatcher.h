// Expert parallelism for one entry point. A tensor with a part for each of E experts has an axis 0
// that is a multiple of E. Among N ranks with L = E / N experts each, it comes in four forms:
//
//   original    [E, ...]   what this rank's micro-batch gives, as in the program for one rank
//   local       [L, ...]   the original's parts for this rank's experts
//   dispatched  [E, ...]   those experts' parts from all N micro-batches, as (expert, source)
//   summed      [L, ...]   the dispatched tensor, summed over the sources
#pragma once

#include "passes/sharding/expert/sent_rows.h"
#include "passes/sharding/rewriter.h"

#include <list>

namespace ingot::passes::sharding {

/// Builds each form of a value once, next to the original op. New ops may precede their operands.
class Dispatcher {
public:
  Dispatcher(Symbols& symbols, Function entry, int64_t experts);

  /// Whether a state is split by expert, or an op is part of the experts' work.
  bool isOfExperts(Operation* op) const;
  /// Whether an op is the experts' work on tokens, which is done on the experts' rank.
  bool runsDispatched(Operation* op) const;

  /// Whether a value is computed from the experts' weights alone, each expert's part from its own.
  bool isWeight(Value value) const { return weights_.contains(value); }
  bool isSameOnAllRanks(Value value) const { return same_.contains(value); }

  /// Runs the grouped products of the experts' weights on the ranks that hold those.
  void sendRoutedRows(mlir::Block& entry);
  Value local(Value value) { return rewriter_.reshard(value, splitOf(value)); }
  Value summed(Value value);
  /// The original form of a value whose op runs dispatched, by an all-to-all.
  Value combined(Value value);

private:
  bool hasParts(Value value) const {
    return rankOf(value) > 0 && shapeOf(value)[0] % experts_ == 0;
  }
  SplitAttr splitOf(Value value) const;
  /// [E, ...] as [first, second, ...]
  Dims regrouped(Value value, int64_t first, int64_t second) const;
  /// Whether each expert's part of the results comes from its part of the operands alone.
  bool worksByExpert(Operation* op) const;
  Scheme schemeByExpert(Operation* op) const;
  std::optional<Scheme> localScheme(mlir::OpResult result, SplitAttr split) const;

  Value dispatched(Value value);
  Value dispatch(Value value);
  /// [E, rows, columns] dispatched, as [L, N rows, columns]
  Value joinedRows(Builder& b, Value value);
  Value dispatchRandom(Builder& b, RandomOp random);
  Value dispatchIndices(Builder& b, Operation* lookup);

  int64_t experts_, ranks_, localExperts_;
  Rewriter rewriter_;
  /// Values that differ among the ranks, and those that differ only as the experts' weights do.
  llvm::DenseSet<Value> varying_, weights_;
  llvm::DenseSet<Value> same_;
  std::list<SentRows> sent_;
  llvm::DenseMap<Value, Value> dispatched_, summed_;
};

} // namespace ingot::passes::sharding
