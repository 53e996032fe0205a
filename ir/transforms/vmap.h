// Turns ops that were written for one expert into ops on all experts at once.
#pragma once

#include "ir/builder.h"

namespace ingot::ir {

/// The number of experts. On a state: axis 0 counts them. On an op: it is part of their work, and
/// each has an equal run of its tensors' elements.
inline constexpr llvm::StringLiteral kExperts = "ingot.experts";

/// A value's stack has a new axis 0, along which the value differs from one expert to the next.
class Stacker {
public:
  /// The expert's ops are those after `start` in its block, where the stacked ones are appended.
  /// `stacks` has the stack of each placeholder that they use.
  Stacker(Operation* start, int64_t count, const llvm::DenseMap<Value, Value>& stacks)
      : start_(start), count_(count), stacks_(stacks) {}

  void bind(Value placeholder, Value stack) { made_[placeholder] = stack; }
  Value stack(Value root);

  /// Marks the new ops with `kExperts`.
  bool marks = false;

private:
  Value known(Value value) const { return made_.lookup_or(value, stacks_.lookup(value)); }
  /// Repeats a value that all experts share.
  Value operand(Value value);
  Builder builderLike(Operation* op) const;
  mlir::RankedTensorType stackedType(Value value) const;

  void stackOp(Operation* op);
  Operation* withNewAxis(Builder& b, Operation* op);
  Value product(Builder& b, MatmulOp op);
  void foldIntoRows(Builder& b, Operation* op);
  void foldIntoGroups(Operation* op);
  void stackDerivative(CustomDerivativeOp op) const;

  Operation* start_;
  int64_t count_;
  const llvm::DenseMap<Value, Value>& stacks_;
  llvm::DenseMap<Value, Value> made_;
  /// Autodiff will give a derivative's ops the mark, so none that computes may stay shared.
  bool inDerivative_ = false;
};

} // namespace ingot::ir
