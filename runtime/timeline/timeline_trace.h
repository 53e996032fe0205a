// A simulated step as a profile's events, for the first rank of each stage.
#pragma once

#include "runtime/program/plan.h"
#include "runtime/timeline/entry_timeline.h"

#include <ingot/estimate.h>
#include <ingot/profile.h>

namespace ingot {

/// Micro-batches are alike, so of a long step it draws the tasks of the first and the last, and the
/// commands of the first.
class TimelineTrace {
public:
  /// For each entry point: its tasks and messages, and as many commands.
  static constexpr int64_t kMostEvents = 30'000;

  explicit TimelineTrace(const format::Program& program);

  /// It starts when the one before it has ended.
  void add(const EntryTimeline& entry, const EntryRuns& runs);
  void write(const Estimate& step, const std::filesystem::path& file) const;

private:
  void draw(int stage, size_t track, ProfileRow row, double start, double end);

  const format::Program& program_;
  Profile profile_;
  /// Seconds from the start of the step to that of the next entry point.
  double origin_ = 0;
};

} // namespace ingot
