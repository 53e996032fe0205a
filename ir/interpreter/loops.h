#pragma once

#include "ir/interpreter/interpreter.h"
#include "ir/scans.h"

namespace ingot::ir {

/// Runs the loops of one run of an entry point, and remembers each value at each position.
class LoopRunner {
public:
  explicit LoopRunner(const Scans& scans) : scans_(scans) {}

  /// For an end_scan, which runs its whole loop, a stack or a last.
  void run(Operation& op, Frame& frame, const OpObserver& observer);

private:
  void runStep(const Loop& loop, int64_t position, Frame& frame, const OpObserver& observer);
  void recall(Operation* user, int64_t position, Frame& frame) const;

  const Scans& scans_;
  llvm::DenseMap<Value, Arrays> history_;
  llvm::DenseMap<Value, Array> carried_;
};

} // namespace ingot::ir
