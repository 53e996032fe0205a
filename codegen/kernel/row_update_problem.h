#pragma once

#include "ir/ops.h"

namespace ingot::codegen {

/// The operands of put_rows or update_rows. Tasks own runs of the result's rows in turn, and each
/// reads all indices, so one task writes a row however often it is named, and in order.
struct RowUpdateProblem {
  /// Neighbouring rows of one element share a cache line, and so have one owner.
  static constexpr int64_t kRun = 16;

  explicit RowUpdateProblem(mlir::Operation* op)
      : base(op->getOperand(0)), indices(op->getOperand(1)), values(op->getOperands().back()),
        rows(ir::shapeOf(base)[0]), width(ir::shapeOf(values)[1]) {
    if (auto update = mlir::dyn_cast<ir::UpdateRowsOp>(op)) {
      count = update.getCount();
      group = static_cast<int64_t>(update.getGroup());
      sums = update.sumsRows();
      rows = ir::shapeOf(values)[0];
    }
  }

  int64_t runs() const { return llvm::divideCeilSigned(ir::shapeOf(base)[0], kRun); }
  /// The most rows that one of so many tasks owns.
  int64_t ownRows(int64_t tasks) const { return llvm::divideCeilSigned(runs(), tasks) * kRun; }

  mlir::Value base, indices, values;
  /// Null for put_rows, whose values go by the position of their index and not by their row.
  mlir::Value count;
  /// The rows that may change, and the length of a row of `values`.
  int64_t rows, width;
  int64_t group = 1;
  bool sums = false;
};

} // namespace ingot::codegen
