// Turns ops that were written for the rows of one expert into ops on rows that each have an expert
// of their own. A product with the expert's weight becomes a grouped_matmul, and any other value of
// the expert's is looked up for each row.
//
//   %y = ingot.matmul %x, %w bias %b   =>   %p = ingot.grouped_matmul %x, %stackedW, %groups
//                                           %y = ingot.add %p, (ingot.gather %stackedB, %groups)
#pragma once

#include "ir/transforms/vmap.h"

#include <functional>

namespace ingot::ir {

class RowMap {
public:
  /// The arguments are Vmap's, and `groups` i32 [R], the expert of each new row.
  RowMap(Operation* start, int64_t count, const llvm::DenseMap<Value, Value>& batches,
         Value groups);

  /// The expert's `result` for R `rows` in place of its `input`; null if it is not row-wise.
  Value map(Value result, Value input, Value rows);

  /// After a failure: the value whose rows are not each a function of one row of the input.
  Value obstacle;

private:
  /// What a value depends on, other than tensors that all experts share.
  enum Sources : uint8_t { kInput = 1, kExpert = 2 };

  /// Maps the ops after `start_` that `results` need. False if one is not row-wise.
  bool mapBehind(mlir::ValueRange results);
  Value rowsOf(Value value);
  Value mapped(Value value);
  Value mapOp(Builder& b, Value value);
  Value product(Builder& b, MatmulOp op);
  Value derivative(Builder& b, CustomDerivativeOp op);
  /// A tensor of `shape` for the new rows, each of which holds `value`, or its own expert's.
  Value repeated(Builder& b, Value value, ArrayRef<int64_t> shape);
  /// The expert of each of `length` positions, which the new rows share out evenly.
  Value groupsFor(Builder& b, int64_t length) const;

  Operation* start_;
  int64_t count_;
  const llvm::DenseMap<Value, Value>& batches_;
  Vmap vmap_;
  Value groups_;
  /// The rows that the expert was written for, and R.
  int64_t traced_ = 0, rows_;
  /// The expert's ops, as opposed to those of the tensors that it captures.
  llvm::DenseSet<Operation*> own_;
  llvm::DenseMap<Value, unsigned> sources_;
  llvm::DenseMap<Value, Value> made_;
  /// Set inside a custom derivative, where the expert's stacked values are out of reach.
  std::function<Value(mlir::BlockArgument)> rowsOfArgument_;
};

} // namespace ingot::ir
