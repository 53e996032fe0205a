#pragma once

#include "runtime/profile/call_table.h"
#include "runtime/profile/span.h"
#include "runtime/ranks/world.h"

#include <ingot/profile.h>

#include <span>
#include <vector>

namespace ingot {

/// Turns a device's spans into a profile. Its memory does not grow beyond the traced steps.
class Recorder {
public:
  Recorder(const format::Program& program, int threads, int tracedSteps);

  /// The spans of one run of one of a step's entries.
  void add(std::span<const Span> spans);
  /// The host has worked on a step from `start` until now, and has ended it or only a part.
  void addStep(int64_t start, bool hasEnded);

  /// All ranks call this together. The profile has neither ceilings nor sums yet.
  Profile finish(const World& world) const;

private:
  /// Totals so far.
  struct Tally {
    double runs = 0;
    double nanoseconds = 0;
    double idleNanoseconds = 0;
  };

  CallTable::Range rowsOf(const Span& span) const;
  /// Whether the span is on the critical path, as all are but those on a GPU's side streams.
  bool isInFront(const Span& span) const;
  void charge(const Span& span, double busy, double idle);
  void chargeIdleTime(std::span<const Span> spans);
  void trace(uint32_t track, int call, int64_t start, int64_t end);

  CallTable table_;
  bool isOnGpu_;
  int threads_;
  /// How many spans can be in front at once.
  int width_;
  int tracedSteps_;
  std::vector<std::string> tracks_;
  int64_t origin_ = nowInNanoseconds();

  int64_t steps_ = 0;
  std::vector<Tally> tallies_;
  /// In nanoseconds. `outside` is the step less all that is in front.
  RankProfile own_;
  std::vector<TraceEvent> events_;
};

} // namespace ingot
