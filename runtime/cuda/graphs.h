#pragma once

#include "runtime/cuda/stopwatch.h"
#include "runtime/program/schedule.h"

#include <map>
#include <optional>
#include <tuple>

namespace ingot::cuda {

class Gpu;

/// A CUDA graph for each entry and slot, captured at its first run and replayed for every
/// micro-batch.
class Graphs {
public:
  explicit Graphs(Gpu& gpu) : gpu_(gpu) {}

  /// Comes before the entries of one run.
  void begin();
  /// Puts the entry on the stream.
  void launch(const format::Entry& entry, StageSlot slot, bool isFirstMicroBatch);
  /// The stream must have drained. Gives a profile the times that it still lacks.
  void end();
  /// Forgets the graphs, which freeze the kernels that were chosen. The stream must have drained.
  void clear() { graphs_.clear(); }

private:
  /// Profiles have graphs of their own, whose events would slow other runs.
  struct Graph {
    std::optional<Stopwatch> stopwatch;
    DriverHandle<CUgraphExec> executable{driver().graphExecDestroy};
  };

  void capture(Graph& graph, const format::Entry& entry, StageSlot slot, bool isFirstMicroBatch);

  Gpu& gpu_;
  /// By entry, by slot, by whether its matmuls start their sums over the micro-batches, and by
  /// whether it is timed.
  std::map<std::tuple<const format::Entry*, int, bool, bool>, Graph> graphs_;

  /// For a profile: the start of the run, on the GPU and on the host, and the graphs whose times
  /// have not been read.
  Recorder* recorder_ = nullptr;
  DriverHandle<CUevent> origin_ = createEvent(CU_EVENT_DEFAULT);
  int64_t begun_ = 0;
  std::vector<const Graph*> unread_;
};

} // namespace ingot::cuda
