// The time of a program's commands at given rates, and at best, from a GPU's data sheet.
#pragma once

#include "runtime/base/durations.h"
#include "runtime/base/gpus.h"
#include "runtime/format/format.h"

namespace ingot {

/// The GPU that the program was compiled for by name, or else the one that its architecture stands
/// for; null for a CPU's program.
const GpuPeaks* peaksFor(const format::Program& program);

/// Whether the program multiplies matrices of 16 bits or fewer.
bool hasHalfProducts(const format::Program& program);

/// The seconds of one run of each of a program's commands.
class CommandTimes {
public:
  CommandTimes(const format::Program& program, Cluster cluster);

  double secondsOf(const format::Command& command) const;
  /// Of the busiest among the device, the two directions of its link and the host.
  double rooflineOf(const format::Entry& entry) const;

private:
  RateKind rateOf(const format::Command& command) const;

  const format::Program& program_;
  Cluster cluster_;
  bool isHalf_;
};

/// A GPU that reaches its data sheet, and launches in no time. It has no network.
Cluster clusterAtPeak(const GpuPeaks& gpu);

} // namespace ingot
