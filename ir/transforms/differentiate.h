// Reverse-mode differentiation, for a step's backward pass and for `grad`. Each op's `derive` gives
// its part. A loop's derivative is a loop in the other direction, which reads the first one's
// values.
#pragma once

#include "ir/builder.h"
#include "ir/scans.h"

#include <llvm/ADT/MapVector.h>

#include <functional>

namespace ingot::ir {

/// `result`, and every value that its gradient can flow to.
llvm::SetVector<Value> gradientCone(Value result);

class Differentiator {
public:
  /// `ops` are all that the result is computed from, in order. New ops go before `place`, each with
  /// the location and the attributes of the op that it derives from.
  Differentiator(SmallVector<Operation*> ops, Operation* place)
      : scans_(std::move(ops)), place_(place) {}

  /// Takes `seed` as the gradient of `result`, back to `sources`.
  void run(Value result, Value seed, ArrayRef<Value> sources);
  /// Null stands for zero.
  Value gradientOf(Value value) const { return gradients_.lookup(value); }

  /// Adds attributes of the caller's.
  std::function<void(Builder&)> annotate;
  /// Optional: sees the gradient of an op's result as soon as it is complete.
  std::function<void(Builder&, Value value, Value gradient)> onGradient;

private:
  void findActive(Value result, ArrayRef<Value> sources);
  Builder builderFor(Operation* op) const;
  bool hasGradient(Operation* op) const;
  void add(Builder& b, Value value, Value share);
  void stepBack(Operation* op);
  void stepBackThrough(Builder& b, AttentionGradOp op);
  void stepBackThrough(const Loop& loop);

  Scans scans_;
  Operation* place_;
  /// The values between the sources and the result.
  llvm::DenseSet<Value> active_;
  llvm::DenseMap<Value, Value> gradients_;
  /// By carry: the gradient of its last value.
  llvm::DenseMap<Value, Value> lastGradients_;
  /// By loop: the ends of the derivatives that have given its values gradients.
  llvm::DenseMap<const Loop*, SmallVector<Value>> contributors_;

  bool isInLoop_ = false;
  /// In a loop: the ops that stand in for one of its own, and what each step adds to the gradients
  /// of the values that all steps share.
  llvm::DenseSet<Operation*> standIns_;
  SmallVector<std::pair<Value, Value>> stepTerms_;
};

} // namespace ingot::ir
