// A step is its entry points, one after another. Its idle time is what the step would take besides
// its kernels if communication took no time, and the rest is exposed communication.

#include "runtime/base/playback.h"
#include "runtime/base/refuse.h"
#include "runtime/program/plan.h"
#include "runtime/program/reader.h"
#include "runtime/timeline/entry_timeline.h"
#include "runtime/timeline/timeline_trace.h"

#include <ingot/estimate.h>
#include <ingot/machine.h>

#include <numeric>
#include <optional>

namespace ingot {

namespace {

constexpr double kMillisecondsPerSecond = 1e3;

/// `ranksPerNode` is what the program is compiled for, or 0.
Cluster clusterOf(Cluster cluster, std::string_view gpu, int ranks, int ranksPerNode, int threads) {
  if (gpu.empty() && !cluster.gpu.empty())
    refuse("a program for CPUs has no estimate on the GPU '{}'", cluster.gpu);
  if (cluster.gpu.empty())
    cluster.gpu = gpu;
  if (cluster.ranksPerNode == 0)
    cluster.ranksPerNode = ranksPerNode;
  if (cluster.ranksPerNode == 0)
    cluster.ranksPerNode = gpu.empty() ? ranks : kGpusPerNode;
  cluster.ranksPerNode = std::min(cluster.ranksPerNode, ranks);
  return withUsualRates(std::move(cluster), threads);
}

} // namespace

Cluster clusterFor(const CompileOptions& options, Cluster given) {
  const bool isOnGpu = options.device == DeviceKind::cuda;
  if (isOnGpu && options.arch.empty())
    refuse("a cluster of GPUs needs their name or architecture, such as h100 or sm_90");
  return clusterOf(std::move(given), isOnGpu ? options.arch : "", options.sharding.ranks,
                   options.sharding.ranksPerNode,
                   options.threads > 0 ? options.threads : availableCores());
}

Estimate estimate(const Program& program, const EstimateOptions& options) {
  const format::Program& root = rootOf(program);
  const int threads = threadCount(root, options.threads);
  const GpuPeaks* gpu = peaksFor(root);
  Estimate step = {.cluster = clusterOf(options.cluster, gpu ? gpu->key : "", program.ranks(),
                                        static_cast<int>(std::min(root.node_ranks(), root.ranks())),
                                        threads)};
  step.fits = arenaBytes(*root.spaces()->Get(0), threads) <= step.cluster.memory;

  std::optional<TimelineTrace> trace;
  if (!options.trace.empty())
    trace.emplace(root);
  for (const EntryRuns& runs : plannedEntries(root, options.microBatches)) {
    const EntryTimeline entry(root, runs.entry, step.cluster);
    const std::vector<double> kernels = entry.ofTasks(&TaskTimeline::computeSeconds);
    const double compute =
        runs.microBatches * std::reduce(kernels.begin(), kernels.end()) / entry.table.stages;
    const double withoutTraffic = play(entry.table, runs.microBatches, kernels,
                                       std::vector<double>(entry.messageSeconds.size()));
    const double whole = play(entry.table, runs.microBatches, entry.ofTasks(&TaskTimeline::seconds),
                              entry.messageSeconds);
    // A sum of n equal terms may differ from n times one in its last bits.
    const auto excess = [](double longer, double shorter) {
      constexpr double kRounding = 1e-9;
      return longer - shorter > kRounding * longer ? longer - shorter : 0;
    };
    step.computeMilliseconds += kMillisecondsPerSecond * compute;
    step.idleMilliseconds += kMillisecondsPerSecond * excess(withoutTraffic, compute);
    step.exposedMilliseconds += kMillisecondsPerSecond * excess(whole, withoutTraffic);
    if (trace)
      trace->add(entry, runs);
  }
  step.stepMilliseconds =
      step.computeMilliseconds + step.exposedMilliseconds + step.idleMilliseconds;
  if (trace)
    trace->write(step, options.trace);
  return step;
}

} // namespace ingot
