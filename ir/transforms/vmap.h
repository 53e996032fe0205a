// vmap: turns ops that were written for one expert into ops on all experts at once, by the
// `Batching` rule of each op.
#pragma once

#include "ir/builder.h"

namespace ingot::ir {

/// A value's batched form has a new axis 0, which counts the experts.
class Vmap {
public:
  /// The expert's ops are those after `start` in its block, where the batched ones are appended.
  /// `batches` has the batched form of each placeholder that they use.
  Vmap(Operation* start, int64_t count, const llvm::DenseMap<Value, Value>& batches)
      : start_(start), count_(count), batches_(batches) {}

  void bind(Value placeholder, Value batch) { made_[placeholder] = batch; }
  Value batched(Value root);

  /// Whether the new ops get the attribute `ingot.experts`.
  bool annotates = false;

private:
  Value known(Value value) const { return made_.lookup_or(value, batches_.lookup(value)); }
  /// Repeats a value that all experts share.
  Value operand(Value value);
  Builder builderLike(Operation* op) const;
  mlir::RankedTensorType batchedType(Value value) const;

  void batchOp(Operation* op);
  Primitive withNewAxis(Builder& b, Operation* op);
  Value product(Builder& b, MatmulOp op);
  void foldIntoRows(Builder& b, Operation* op, Batching rule);
  void foldIntoGroups(Operation* op);
  void batchDerivative(CustomDerivativeOp op) const;

  Operation* start_;
  int64_t count_;
  const llvm::DenseMap<Value, Value>& batches_;
  llvm::DenseMap<Value, Value> made_;
  /// Autodiff will give a derivative's ops `ingot.experts`, so none that computes may stay
  /// unbatched.
  bool inDerivative_ = false;
};

} // namespace ingot::ir
