// When the commands of one entry run, and when the tasks of an entry point do.
#pragma once

#include "runtime/base/timetable.h"
#include "runtime/program/roofline.h"

#include <vector>

namespace ingot {

/// Times are seconds from the entry's start.
struct TaskTimeline {
  /// All runs of a command that repeats are drawn as one.
  struct Interval {
    uint32_t stream;
    double start, end;
  };

  const format::Entry* entry = nullptr;
  /// By command.
  std::vector<Interval> commands = {};
  /// Until all streams have ended, and of the device's kernels alone.
  double seconds = 0;
  double computeSeconds = 0;
};

/// An entry point as a pipeline's table. One without a schedule is a single task on one stage.
struct EntryTimeline {
  EntryTimeline(const format::Program& program, const format::Entry& entry, const Cluster& cluster);

  /// One of the tasks' figures, as `play` takes it.
  std::vector<double> ofTasks(double TaskTimeline::* figure) const;

  Timetable table;
  std::vector<TaskTimeline> tasks;
  std::vector<double> messageSeconds;
};

} // namespace ingot
