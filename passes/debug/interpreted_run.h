// Trains a module in the reference interpreter, on all its ranks. The module may be at any stage,
// and an observation means the same at each, so two stages can be compared.
#pragma once

#include "ir/interpreter/interpreter.h"

namespace ingot::passes {

/// Whole tensors by name.
using Observation = std::map<std::string, std::vector<float>>;

class InterpretedRun {
public:
  struct Options {
    uint64_t seed = 0;
    bool fp64 = false;
    /// Sees the ops of rank 0.
    ir::OpObserver observer = {};
  };

  /// Initialises the weights.
  InterpretedRun(mlir::ModuleOp module, const Options& options);

  /// Runs as much of a step as the module holds, on micro-batches that the data ranks can share
  /// equally. Gives "loss" and "output/NAME"; once there is a backward pass, "gradient/NAME"; and
  /// once the update is guarded, "grad_norm", "weight/PATH" and "state/PATH".
  Observation step(llvm::StringRef name, llvm::ArrayRef<ir::NamedArrays> microBatches);
  /// Runs an entry point with the same inputs on all ranks. No results if there is no such entry.
  ir::Arrays run(ir::Phase phase, const ir::NamedArrays& inputs, llvm::StringRef step = {});
  ir::Arrays run(ir::Function entry, const ir::NamedArrays& inputs);
  /// Does nothing if there is no such state.
  void set(llvm::StringRef state, const std::vector<double>& elements);

  /// Says where two ranks disagreed on a replicated value, or where a split's padding was not zero.
  const std::vector<std::string>& flaws() const { return flaws_; }

private:
  /// Micro-batch d of `microBatches` goes to the data rank d. Returns each rank's results.
  std::vector<ir::Arrays> runRound(ir::Function entry, int64_t round,
                                   llvm::ArrayRef<ir::NamedArrays> microBatches);
  std::vector<double> randomStream(int64_t microBatch) const;
  std::vector<float> wholeOf(ir::StateOp state);

  mlir::ModuleOp module_;
  ir::Symbols symbols_;
  Options options_;
  ir::RankGroup data_;
  std::vector<ir::Interpreter> ranks_;
  int64_t steps_ = 0;
  std::vector<std::string> flaws_;
};

} // namespace ingot::passes
