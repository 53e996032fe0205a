#include "runtime/cuda/graphs.h"

#include "runtime/cuda/gpu.h"
#include "runtime/cuda/range.h"
#include "runtime/program/reader.h"

#include <algorithm>

namespace ingot::cuda {

namespace {

/// Ends the capture even if an exception cuts it short, or the stream would be lost.
class Capture {
public:
  explicit Capture(CUstream stream) : stream_(stream) {
    // The global mode would also forbid other threads to allocate.
    driver().streamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() {
    if (stream_)
      driver().streamEndCapture.cleanUp(stream_, graph_.slot());
  }

  void instantiate(CUgraphExec* executable, unsigned long long flags) {
    driver().streamEndCapture(std::exchange(stream_, nullptr), graph_.slot());
    driver().graphInstantiate(executable, graph_, flags);
  }

private:
  CUstream stream_;
  DriverHandle<CUgraph> graph_{driver().graphDestroy};
};

/// A graph freezes whether such a matmul adds to its gradient.
bool accumulates(const format::Command* command) {
  const format::Gemm* gemm = command->action_as_Gemm();
  return gemm && gemm->accumulates();
}

} // namespace

void Graphs::begin() {
  recorder_ = gpu_.recorder();
  unread_.clear();
  if (!recorder_)
    return;
  begun_ = nowInNanoseconds();
  driver().eventRecord(origin_, gpu_.stream());
}

void Graphs::launch(const format::Entry& entry, StageSlot slot, bool isFirstMicroBatch) {
  const auto& commands = items(entry.commands());
  if (commands.size() == 0)
    return;
  if (isLaunchBlocking() && !recorder_)
    return gpu_.runOneByOne(entry, slot, isFirstMicroBatch);
  const bool startsSums = isFirstMicroBatch && std::ranges::any_of(commands, accumulates);
  Graph& graph = graphs_[{&entry, slot.number, startsSums, recorder_ != nullptr}];
  if (!graph.executable)
    capture(graph, entry, slot, startsSums);
  if (recorder_) {
    // Each launch overwrites the times of the one before.
    if (std::ranges::find(unread_, &graph) != unread_.end()) {
      gpu_.wait();
      end();
    }
    unread_.push_back(&graph);
  }
  gpu_.limitBacklog();
  driver().graphLaunch(graph.executable, gpu_.stream());
}

void Graphs::end() {
  for (const Graph* graph : unread_)
    graph->stopwatch->report(*recorder_, origin_, begun_);
  unread_.clear();
}

void Graphs::capture(Graph& graph, const format::Entry& entry, StageSlot slot,
                     bool isFirstMicroBatch) {
  const Range range("capture");
  Capture capture(gpu_.stream());
  gpu_.enqueue(entry, slot, isFirstMicroBatch, recorder_ ? &graph.stopwatch.emplace() : nullptr);
  // Otherwise every node has the priority of the stream that the graph is launched into.
  capture.instantiate(graph.executable.slot(),
                      gpu_.hasCollectives() ? CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY : 0);
}

} // namespace ingot::cuda
