// `--profile`
#pragma once

#include "tools/cli/flag.h"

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
  /// Throws an InputError for a flag that would have no effect, or a trace that cannot be written.
  void check(const std::string& log) const;
};

/// Profiles a run's steps if the flags ask for it, but not the first of several: that one touches
/// its memory for the first time.
class Profiling {
public:
  explicit Profiling(ProfileFlags flags) : flags_(std::move(flags)) {}

  void beforeSteps(Trainer& trainer, int64_t stepsLeft);
  void afterStep(Trainer& trainer);
  /// Writes the trace, and prints the tables: on stderr if stdout is for `json`.
  void report(Trainer& trainer, bool json) const;

private:
  ProfileFlags flags_;
  bool hasStarted_ = false;
};

} // namespace ingot::cli
