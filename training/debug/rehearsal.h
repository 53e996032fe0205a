#pragma once

#include "runtime/executor/executor.h"

#include <ingot/replay.h>

namespace ingot {

std::vector<Batch> batchesOf(std::span<const BatchBuffer> buffers);

/// Runs a program with the weights and the loss scale of a replay. The program may have been
/// compiled with other options than the replay's own.
class Rehearsal {
public:
  struct Outcome {
    float loss = 0;
    int32_t skipped = 0;
  };

  Rehearsal(const Replay& replay, Program program);

  /// Does nothing in a program without loss scaling.
  void setLossScale(float scale) { setHyperparameter("loss_scale", scale); }
  /// Runs the whole step, at a learning rate of 0.
  Outcome run();

  Executor& executor() { return executor_; }
  const format::Step& step() const { return step_; }
  /// The settings for this rank's micro-batch `round` and those after it.
  Settings settings(int32_t round) const;

private:
  void restoreState();
  void restoreFrom(const Executor& source, bool withOptimizer);
  void restoreFrom(const std::filesystem::path& folder, bool withOptimizer);
  /// Does nothing if the step lacks this hyperparameter.
  void setHyperparameter(std::string_view name, float value);

  const Replay& replay_;
  Program program_;
  const format::Step& step_;
  Executor executor_;
};

} // namespace ingot
