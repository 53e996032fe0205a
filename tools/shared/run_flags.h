// The flags of a training run, which act on a program that is already compiled.
#pragma once

#include "tools/shared/faults.h"
#include "tools/shared/flag.h"
#include "tools/shared/profiling.h"
#include "tools/shared/records.h"
#include "tools/shared/run_folder.h"

#include <ingot/open_data.h>
#include <ingot/program.h>
#include <ingot/ranks.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ingot::cli {

inline constexpr int64_t kDefaultSteps = 1000;

/// What the zoo's models are compiled with. A run keeps its program's unless a flag says otherwise.
inline constexpr double kDefaultRate = 1e-3;
inline constexpr double kDefaultBeta1 = 0.9;
inline constexpr double kDefaultBeta2 = 0.99;
inline constexpr double kDefaultWeightDecay = 0.1;
inline constexpr double kDefaultClip = 1;

Flag dataFlag(DataOptions& data);

/// The run flags that bear on the plan.
struct StepFlags {
  int threads = 0;
  std::optional<int> microBatches;
  std::optional<double> lossScale;
  std::optional<int64_t> scaleInterval;

  FlagGroup group();
  bool asksForLossScaling() const { return lossScale || scaleInterval; }
  /// Throws an InputError unless the data ranks can share them equally.
  int microBatchesOn(int dataRanks) const;

  /// Those that were given, for a program to carry from `ingot compile` to `ingot-run`.
  Metadata asDefaults() const;
  /// Fills in those that were not given.
  void takeDefaults(const Metadata& metadata);
};

Flag tokenDtypeFlag(int& idBytes);
Flag threadsFlag(int& threads);
Flag seedFlag(std::optional<uint64_t>& seed);
Flag timeoutFlag(double& seconds);

struct RunFlags {
  DataOptions data;
  std::optional<int64_t> evalEvery;
  std::optional<int64_t> evalBatches;

  std::optional<int64_t> steps;
  std::optional<uint64_t> seed;
  double timeout = kDefaultTimeoutSeconds;
  StepFlags step;
  CheckpointFlags checkpoints;
  RecordFlags records;
  FaultFlags faults;
  ProfileFlags profile;

  std::optional<double> rate;
  std::optional<double> minRate;
  std::optional<int64_t> warmup;
  std::optional<double> beta1;
  std::optional<double> beta2;
  std::optional<double> weightDecay;
  std::optional<double> clip;

  std::vector<FlagGroup> groups();
  /// Throws an InputError for flags that contradict each other.
  void check() const;

  /// What a checkpoint keeps for the run that resumes it, besides the trainer's own state.
  Metadata asDefaults() const;
  /// Fills in those that were not given. Refuses another seed.
  void takeDefaults(const CheckpointInfo& checkpoint);
  /// The same for a run that starts from trained weights.
  void takeFineTuningDefaults(bool hasAdapters);
};

} // namespace ingot::cli
