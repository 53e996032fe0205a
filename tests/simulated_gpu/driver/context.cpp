#include "tests/simulated_gpu/driver/context.h"

#include <cstdio>

namespace ingot::sim {

void Capture::invalidate(CUresult error, std::string_view reason) {
  if (state == State::active)
    state = State::invalidated;
  fail(error, "{}", reason);
}

void Context::enqueue(CUstream target, Task task) {
  Stream& stream = streams[target];
  if (!stream.captured) {
    pending.enqueue(stream.number, stream.position, std::move(task));
    return;
  }
  auto& [capture, position] = *stream.captured;
  if (capture->state == Capture::State::invalidated)
    fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error has invalidated the capture");
  ++capture->graph.nodes;
  capture->graph.urgentNodes += stream.priority < 0 ? 1 : 0;
  capture->graph.work.enqueue(stream.number, position, std::move(task));
}

void Context::advanceTo(const Clock& goal) {
  // Work that nobody waits for can do harm by being late or by being early, so it is each by turns.
  const bool overtaking = random() % 2 == 0;
  while (!pending.reached(goal))
    step(goal, overtaking);
}

bool Context::poll(const Clock& goal) {
  if (pending.reached(goal))
    return true;
  step(goal, false);
  return false;
}

void Context::step(const Clock& goal, bool overtaking) {
  try {
    pending.step(goal, overtaking);
  } catch (const Unfinished&) {
    // The process that it waits for may need this core.
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  } catch (const Fault& fault) {
    poison = fault.error;
    throw;
  }
}

void Context::requireNoCapture() {
  for (auto& [key, stream] : streams.all()) {
    if (!stream.captured)
      continue;
    Capture& capture = *stream.captured->capture;
    const bool ours = capture.thread == std::this_thread::get_id();
    if (capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
        (capture.mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL && ours))
      capture.invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not allowed during a capture");
  }
}

void Context::appendStatistics() const {
  if (settings.statisticsFile.empty())
    return;
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(
      std::fopen(settings.statisticsFile.c_str(), "a"), std::fclose);
  if (!file)
    fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot write {}", settings.statisticsFile);
  for (const auto& [name, counts] : statistics)
    fmt::print(file.get(), "{}\t{}\t{}\t{}\t{}\n", name, counts.launches, counts.instructions,
               counts.requestedBytes, counts.sectorBytes);
}

} // namespace ingot::sim
