// Runs a module on inputs that are made up, for when there is no data at hand.
#pragma once

#include "passes/debug/interpreted_run.h"

namespace ingot::passes {

inline constexpr uint64_t kSampleSeed = 1;
/// Keeps an f16 model's gradients well inside its range.
inline constexpr double kSampleLossScale = 128;

/// The inputs of one micro-batch, which are the same at every stage of a module. Floats lie in
/// (0, 1), indices and labels in their range, and other integers are 0 or 1.
ir::NamedArrays sampleInputs(mlir::ModuleOp module, int64_t microBatch);

struct SampleOptions {
  bool fp64 = false;
  /// Gives every micro-batch the first one's inputs.
  bool repeats = false;
  ir::OpObserver observer = {};
};

struct Sample {
  /// Each step's observation from the first weights, with "evaluation", and "prediction/NAME".
  /// In a module of several steps, a step's keys start with its name and a colon.
  Observation seen;
  std::vector<std::string> flaws;
};

Sample runSample(mlir::ModuleOp module, const SampleOptions& options = {});

} // namespace ingot::passes
