// The driver API: stream capture and graphs.

#include "tests/simulated_gpu/driver/call.h"

#include <utility>

using namespace ingot::sim;

namespace {

/// Ends the capture even if it has failed.
Graph endCapture(Context& context, CUstream origin) {
  if (!context.streams[origin].captured)
    fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
  const auto [capture, position] = *context.streams[origin].captured;
  if (capture->origin != origin)
    capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the capture began on another stream");
  if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
      capture->thread != std::this_thread::get_id())
    capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
                        "the capture began on another thread");

  for (auto& [handle, stream] : context.streams.all())
    if (stream.captured && stream.captured->capture == capture)
      stream.captured.reset();
  if (std::exchange(capture->state, Capture::State::ended) == Capture::State::invalidated)
    fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error has invalidated the capture");
  if (!position.covers(capture->graph.work.end()))
    fail(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a side stream has not rejoined the origin");
  return std::move(capture->graph);
}

void replay(Schedule& work) {
  const Clock end = work.end();
  while (!work.reached(end))
    work.step(end, true);
}

} // namespace

CUresult cuStreamBeginCapture(CUstream origin, CUstreamCaptureMode mode) {
  return withContext([&](Context& context) {
    Stream& stream = context.streams[origin];
    if (stream.captured)
      fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is already being captured");
    if (stream.blocking)
      fail(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
           "the stream is blocking, so any use of the legacy stream would break the capture");
    stream.captured = CapturePoint{std::make_shared<Capture>(Capture{origin, mode})};
  });
}

CUresult cuStreamEndCapture(CUstream origin, CUgraph* graph) {
  *graph = nullptr;
  return withContext(
      [&](Context& context) { *graph = context.graphs.create(endCapture(context, origin)); });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return withContext([&](Context& context) {
    const std::optional<CapturePoint>& point = context.streams[stream].captured;
    *status = !point ? CU_STREAM_CAPTURE_STATUS_NONE
              : point->capture->state == Capture::State::active
                  ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                  : CU_STREAM_CAPTURE_STATUS_INVALIDATED;
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return withContext([&](Context& context) { context.graphs.destroy(graph); });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long flags) {
  return withContext([&](Context& context) {
    if (flags != 0 && flags != CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY)
      fail(CUDA_ERROR_NOT_SUPPORTED, "flags {:#x} are not simulated", flags);
    *executable = context.executables.create(context.graphs[graph]);
    context.statistics["graph-nodes"].launches += context.graphs[graph].nodes;
    if (flags != 0)
      context.statistics["urgent-graph-nodes"].launches += context.graphs[graph].urgentNodes;
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return withContext([&](Context& context) { context.executables.destroy(executable); });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream target) {
  return withContext([&](Context& context) {
    const Graph& graph = context.executables[executable];
    Stream& stream = context.streams[target];
    if (stream.captured)
      stream.captured->capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                           "the stream is being captured");
    ++context.statistics["cuGraphLaunch"].launches;
    context.enqueue(target, [work = graph.work]() mutable { replay(work); });
    for (CUevent handle : graph.events) {
      Event& event = context.events[handle];
      event.position = stream.position;
      event.captured.reset();
    }
  });
}
