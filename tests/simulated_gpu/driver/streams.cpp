// The driver API: streams and events. There is no default stream, since work on one is not ordered
// with the non-blocking streams and breaks a capture on the others.

#include "tests/simulated_gpu/driver/call.h"

#include <atomic>

using namespace ingot::sim;

namespace {

/// The point for which the host is about to wait.
Clock goalOf(const Stream& stream) {
  if (stream.captured)
    stream.captured->capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                         "the stream is being captured");
  return stream.position;
}

Clock goalOf(const Event& event) {
  if (event.captured)
    event.captured->capture->invalidate(CUDA_ERROR_CAPTURED_EVENT,
                                        "the event was last recorded in a capture");
  return event.position.value_or(Clock());
}

void query(Context& context, const Clock& goal) {
  if (!context.poll(goal))
    throw Fault{CUDA_ERROR_NOT_READY};
}

void record(Context& context, CUevent handle, CUstream target, bool external) {
  Event& event = context.events[handle];
  Stream& stream = context.streams[target];
  if (external && !stream.captured)
    fail(CUDA_ERROR_ILLEGAL_STATE, "an external event needs a capture");
  if (stream.captured && !external) {
    event.position.reset();
    event.captured = stream.captured;
    return;
  }
  context.enqueue(target, [&context, handle] {
    if (Event* alive = context.events.find(handle))
      alive->time = std::chrono::steady_clock::now();
  });
  if (external) {
    stream.captured->capture->graph.events.push_back(handle);
  } else {
    event.position = stream.position;
    event.captured.reset();
  }
}

/// This is how a stream joins a capture, and how the origin takes it back in.
void waitInCapture(Stream& stream, const CapturePoint& point) {
  if (point.capture->state == Capture::State::ended)
    fail(CUDA_ERROR_INVALID_VALUE, "the event was last recorded in a capture that has ended");
  if (!stream.captured)
    stream.captured = point;
  else if (stream.captured->capture == point.capture)
    stream.captured->position.merge(point.position);
  else
    stream.captured->capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_MERGE,
                                         "the event belongs to another capture");
}

} // namespace

CUresult cuCtxGetStreamPriorityRange(int* leastPriority, int* greatestPriority) {
  return withContext([&](Context&) {
    *leastPriority = 0;
    *greatestPriority = kGreatestPriority;
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return cuStreamCreateWithPriority(stream, flags, 0);
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  return withContext([&](Context& context) {
    *stream = context.streams.create(Stream{.number = context.streamsCreated++,
                                            .blocking = flags != CU_STREAM_NON_BLOCKING,
                                            .priority = priority});
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return withContext([&](Context& context) {
    goalOf(context.streams[stream]);
    context.streams.destroy(stream);
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return withContext([&](Context& context) {
    ++context.statistics["cuStreamSynchronize"].launches;
    context.advanceTo(goalOf(context.streams[stream]));
  });
}

CUresult cuStreamQuery(CUstream stream) {
  return withContext([&](Context& context) { query(context, goalOf(context.streams[stream])); });
}

CUresult cuStreamWaitEvent(CUstream waiter, CUevent awaited, unsigned flags) {
  return withContext([&](Context& context) {
    Stream& stream = context.streams[waiter];
    const Event& event = context.events[awaited];
    if (flags != CU_EVENT_WAIT_DEFAULT)
      fail(CUDA_ERROR_NOT_SUPPORTED, "external waits are not simulated");
    if (event.captured)
      waitInCapture(stream, *event.captured);
    else if (event.position && stream.captured)
      stream.captured->capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                                           "the event was recorded outside the capture");
    else if (event.position)
      stream.position.merge(*event.position);
  });
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr address, cuuint32_t value,
                             unsigned flags) {
  return withContext([&](Context& context) {
    if (flags != CU_STREAM_WAIT_VALUE_EQ || !context.mapped.contains(address))
      fail(CUDA_ERROR_NOT_SUPPORTED,
           "only a wait for equality on the first word of mapped host memory is simulated");
    context.enqueue(stream, [&context, address, value] {
      if (!context.mapped.contains(address))
        fail(CUDA_ERROR_ILLEGAL_ADDRESS, "the memory was freed before the wait for it");
      if (std::atomic_ref(*std::bit_cast<uint32_t*>(address)) != value)
        throw Unfinished();
      ++context.statistics["cuStreamWaitValue32"].launches;
    });
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return withContext([&](Context& context) {
    context.enqueue(stream, [function, data] {
      Driver::isInHostFunction = true;
      function(data);
      Driver::isInHostFunction = false;
    });
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return withContext([&](Context& context) {
    *event = context.events.create(Event{.timed = (flags & CU_EVENT_DISABLE_TIMING) == 0});
  });
}

CUresult cuEventDestroy(CUevent event) {
  return withContext([&](Context& context) { context.events.destroy(event); });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return withContext([&](Context& context) { record(context, event, stream, false); });
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) {
  return withContext(
      [&](Context& context) { record(context, event, stream, flags == CU_EVENT_RECORD_EXTERNAL); });
}

CUresult cuEventSynchronize(CUevent event) {
  return withContext([&](Context& context) {
    ++context.statistics["cuEventSynchronize"].launches;
    context.advanceTo(goalOf(context.events[event]));
  });
}

CUresult cuEventQuery(CUevent event) {
  return withContext([&](Context& context) { query(context, goalOf(context.events[event])); });
}

/// The time is the interpreter's, and says nothing of a GPU's.
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return withContext([&](Context& context) {
    const auto timeOf = [&](const Event& event) {
      const Clock goal = goalOf(event);
      if (!event.timed || !event.position)
        fail(CUDA_ERROR_INVALID_HANDLE, "the event {}",
             event.timed ? "has not been recorded" : "has timing disabled");
      query(context, goal);
      return event.time;
    };
    const auto first = timeOf(context.events[start]);
    *milliseconds =
        std::chrono::duration<float, std::milli>(timeOf(context.events[end]) - first).count();
  });
}
