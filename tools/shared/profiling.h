// `--profile`
#pragma once

#include "tools/shared/flag.h"

#include <ingot/profile.h>
#include <ingot/trainer.h>

#include <optional>
#include <string>
#include <utility>

namespace ingot::cli {

struct ProfileFlags {
  /// Empty without `--profile`.
  std::string trace;
  std::optional<int> rows;

  FlagGroup group();
  /// Throws an InputError for a flag that would have no effect.
  void check() const;
};

/// Profiles a run's steps if the flags ask for it, but not the first of several: that one touches
/// its memory for the first time.
class Profiling {
public:
  /// A report needs a profile too, but a few steps do for it.
  Profiling(ProfileFlags flags, bool isForReport)
      : flags_(std::move(flags)), isForReport_(isForReport) {}

  void beforeSteps(Trainer& trainer, int64_t stepsLeft);
  void afterStep(Trainer& trainer);
  const std::optional<Profile>& finish(Trainer& trainer);
  /// Writes the trace, and prints the tables: on stderr if stdout is for `json`.
  void print(bool json) const;

private:
  ProfileFlags flags_;
  bool isForReport_;
  /// The steps so far, once it has started.
  std::optional<int64_t> steps_;
  std::optional<Profile> profile_;
};

} // namespace ingot::cli
