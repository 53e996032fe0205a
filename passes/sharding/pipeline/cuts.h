// Where to cut a model's trunk into chunks.
#pragma once

#include "passes/sharding/pipeline/placement.h"

#include <set>

namespace ingot::passes::pipeline {

/// The chunks that read each weight, by its name.
using WeightChunks = llvm::DenseMap<mlir::StringAttr, std::set<int>>;

class Cutter {
public:
  /// The flow must have a trunk.
  Cutter(const Flow& flow, mlir::ModuleOp module, const Symbols& symbols);

  /// The most chunks that the model can be cut into.
  size_t mostChunks() const { return allowed_.size() + 1; }
  /// So many chunks of about equal time, forward and backward, with little to send between them.
  Chunks balanced(int count) const;
  /// Chunks that find their weights where another entry point has them.
  Chunks following(const WeightChunks& known) const;

private:
  /// From the positions in the trunk at which the chunks after the first begin.
  Chunks chunksFrom(ArrayRef<size_t> cuts) const;

  const Flow& flow_;
  /// By position in the trunk: the bytes that a cut before it would send.
  std::vector<int64_t> crossing_;
  /// The positions at which a chunk can begin, but for 0.
  std::vector<size_t> allowed_;
  /// By position in the trunk: the time of all that would lie in the chunks before a cut there.
  std::vector<double> before_;
  double secondsPerByte_;
};

} // namespace ingot::passes::pipeline
