// The flags of a training run, and the run itself. All of it acts on a compiled program, and needs
// only the runtime.
#pragma once

#include "tools/ingot/flag.h"

#include <ingot/runtime.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace ingot::cli {

/// The values of `--data`: text files, or the word "random".
struct DataSource {
  std::vector<std::filesystem::path> files;

  Flag flag();
  /// Throws an InputError if none was given.
  bool isRandom() const;
};

/// The run flags that bear on the plan.
struct StepFlags {
  int threads = 0;
  int microBatches = 1;
  std::optional<double> lossScale;
  std::optional<int64_t> scaleInterval;

  FlagGroup group();
  bool asksForLossScaling() const { return lossScale || scaleInterval; }
};

Flag threadsFlag(int& threads);
Flag seedFlag(uint64_t& seed);

struct RunFlags {
  DataSource data;
  std::optional<double> valFraction;
  std::string valData;
  int64_t evalEvery = 0;
  int64_t evalBatches = 0;

  int64_t steps = 1000;
  uint64_t seed = 0;
  std::string log;
  StepFlags step;

  double rate = 1e-3;
  std::optional<double> minRate;
  int64_t warmup = 0;
  double beta1 = 0.9;
  double beta2 = 0.99;
  double weightDecay = 0.1;
  double clip = 1;

  std::vector<FlagGroup> groups();
};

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
