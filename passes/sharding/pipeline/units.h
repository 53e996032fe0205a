// The pieces of an entry point that a pipeline cannot take apart: a loop, or else one op.
#pragma once

#include "ir/scans.h"
#include "ir/stages.h"

namespace ingot::passes::pipeline {

using namespace ingot::ir;

struct Unit {
  /// In order. A loop has its stacks and lasts too.
  SmallVector<Operation*, 1> ops;
  /// The uses of values that other units or the caller make.
  SmallVector<mlir::OpOperand*, 4> uses;
};

class Units {
public:
  /// Moves the ops of each loop together. The terminator is in no unit.
  explicit Units(Function entry);

  /// Each comes after those that it uses.
  ArrayRef<Unit> all() const { return units_; }
  /// The position of the unit that makes a value, which must be no argument.
  size_t of(Value value) const { return positions_.at(value.getDefiningOp()); }
  /// Whether the value has a meaning only within a loop, or to a later one.
  bool isOfLoop(Value value) const {
    return scans_.varies(value) || value.getDefiningOp<EndScanOp>();
  }

private:
  Scans scans_;
  std::vector<Unit> units_;
  llvm::DenseMap<Operation*, size_t> positions_;
};

/// The error for a value of a loop that another chunk would need.
void refuseToSend(Value value);

} // namespace ingot::passes::pipeline
