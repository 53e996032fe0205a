// A training run of a compiled program.
#pragma once

#include "tools/cli/run_flags.h"

#include <ingot/runtime.h>

#include <memory>
#include <optional>

namespace ingot::cli {

class Run {
public:
  /// Opens the data and the log, so that a mistake in the flags shows before any slow work.
  Run(RunFlags flags, TokenShape shape, int64_t vocabulary);

  /// A trainer with the flags' seed, threads, schedule and hyperparameters.
  Trainer makeTrainer(const Program& program) const;
  /// Shows progress on stderr and writes the log.
  TrainResult train(Trainer& trainer);

private:
  void openData(TokenShape shape, int64_t vocabulary);
  void openLog();

  RunFlags flags_;
  std::unique_ptr<Data> training_;
  std::optional<TextData> validation_;
  std::optional<Log> log_;
};

} // namespace ingot::cli
