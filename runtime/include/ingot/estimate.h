// How long a step should take, from a simulated timeline of the program. Nothing is run.
//
//   const Estimate step = estimate(program, {.microBatches = 128,
//                                            .cluster = {.betweenNodes = {.bandwidth = 25}}});
#pragma once

#include <ingot/cluster.h>
#include <ingot/compile_options.h>
#include <ingot/program.h>

#include <filesystem>

namespace ingot {

struct EstimateOptions {
  /// As in `PlanOptions`.
  int threads = 0;
  int microBatches = 1;
  Cluster cluster = {};
  /// Also writes the timeline to this file, as Chrome's JSON, which Perfetto opens.
  std::filesystem::path trace = {};
};

struct Estimate {
  /// The options' cluster, with the usual values filled in.
  Cluster cluster = {};
  /// Whether the plan's peak is within `cluster.memory`.
  bool fits = false;
  double stepMilliseconds = 0;
  /// These three are means over the ranks, and add up to the step. A rank runs kernels, or waits
  /// for communication and offloading that they do not hide, or is idle in a pipeline's bubble.
  double computeMilliseconds = 0;
  double exposedMilliseconds = 0;
  double idleMilliseconds = 0;
};

/// Of what `Program::plan` describes. Throws an InputError for rates that cannot be.
Estimate estimate(const Program& program, const EstimateOptions& options = {});

/// `given`, with the usual values for the device that a program would be compiled for. A GPU's
/// `options.arch` must not be empty. Throws an InputError.
Cluster clusterFor(const CompileOptions& options, Cluster given = {});

} // namespace ingot
