// The one rewriter that makes a rank's copy of an op, and reshards operands. A policy only chooses
// the splits: it either asks for parts of single values, or gives a plan for a whole entry point.
#pragma once

#include "passes/sharding/parts.h"

namespace ingot::passes::sharding {

struct Plan {
  llvm::DenseMap<Operation*, Scheme> schemes;
  /// How each value is split once it is complete; one that is not listed is replicated.
  llvm::DenseMap<Value, SplitAttr> splits;
  /// Values that are never completed: a rank's f32 partial sum goes on into a larger sum.
  llvm::DenseSet<Value> partialSums;
  /// The uses that add a replicated value to partial sums, which only the first rank along these
  /// mesh axes must do.
  llvm::DenseMap<mlir::OpOperand*, MeshAxes> countedOnce;
};

/// Replaces the ops of an entry point by one rank's copies. The states must be split already.
void rewrite(Function entry, const Plan& plan, Symbols& symbols);

class Rewriter {
public:
  /// The scheme by which to compute a result in a split; with none, the result is resharded.
  using Policy = std::function<std::optional<Scheme>(mlir::OpResult, SplitAttr)>;

  Rewriter(Symbols& symbols, Policy policy) : symbols_(symbols), policy_(std::move(policy)) {}

  /// This rank's part of `value` in `wanted`, made once: by `at`, or else next to the op that
  /// defines the value, with that op's attributes. The original ops stay.
  Value reshard(Value value, SplitAttr wanted, const Builder* at = nullptr);
  /// Gives `reshard` a part that the policy has made itself.
  void supply(Value value, SplitAttr split, Value part) { made_[{value, split, backward}] = part; }

  /// Builds `op` on `operands`, which are split as `scheme` takes them. A partial scheme gives this
  /// rank's partial sum, unrounded and without a matmul's bias; its padding must be neutral.
  SmallVector<Value> localCopy(Builder& b, Operation* op, const Scheme& scheme,
                               ArrayRef<Value> operands);

  /// The parts of `whole`, with this rank's position.
  Parts parts(Builder& b, SplitAttr split, Value whole);
  Value position(Builder& b, MeshAxes axes);

  /// Optional: cuts a part out of a replicated value in place of `Parts::take`, or gives null.
  std::function<Value(Builder&, Value, SplitAttr)> take;
  /// The values whose ops have been replaced: how each is split, and this rank's part.
  llvm::DenseMap<Value, std::pair<SplitAttr, Value>> replaced;
  /// The backward pass reshards for itself, so that only a part lives from one pass to the next.
  bool backward = false;

private:
  Symbols& symbols_;
  Policy policy_;
  llvm::DenseMap<std::tuple<Value, SplitAttr, int>, Value> made_;
  llvm::DenseMap<MeshAxes, Value> positions_;
};

/// Builds just after the op that defines `value`, or at the start of the entry point for an input.
Builder builderAfter(Value value);

} // namespace ingot::passes::sharding
