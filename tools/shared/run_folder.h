// `--out` and the flags that go with it.
#pragma once

#include "tools/shared/flag.h"

#include <ingot/checkpoint.h>

#include <optional>
#include <string>

namespace ingot::cli {

struct CheckpointFlags {
  std::string out;
  std::optional<int64_t> saveEvery;
  std::optional<int> keep;
  bool resume = false;
  std::string weights;

  FlagGroup group();
  /// Throws an InputError for a flag that would have no effect.
  void check() const;
};

Flag weightsFlag(std::string& path);
/// For a command that uses what a run made: in that run's configuration file, it is `out`.
Flag trainedWeightsFlag(std::string& path);

/// `originOf` the checkpoint at `path`, or `metadataOfFolder`. Empty without a path, and for a bare
/// file of tensors.
Metadata metadataOfWeights(const std::string& path);

/// Throws an InputError for a checkpoint, or a run's newest, that its run knows to have diverged.
void checkNotDiverged(const std::string& weights);

/// Takes the folder for this run. One that holds checkpoints is only for a run that resumes.
CheckpointFolder openFolder(const CheckpointFlags& flags, double timeoutSeconds);

} // namespace ingot::cli
