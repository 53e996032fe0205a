#include "runtime/cuda/stopwatch.h"

#include "runtime/profile/recorder.h"

#include <algorithm>
#include <cmath>

namespace ingot::cuda {

size_t Stopwatch::mark(CUstream stream) {
  events_.push_back(createEvent(CU_EVENT_DEFAULT));
  // A plain record would only be an edge of the graph, and have no time.
  driver().eventRecordWithFlags(events_.back(), stream, CU_EVENT_RECORD_EXTERNAL);
  return events_.size() - 1;
}

void Stopwatch::start(const Span& span, CUstream stream) {
  laps_.push_back({span, mark(stream), 0});
}

void Stopwatch::stop(CUstream stream) { laps_.back().end = mark(stream); }

void Stopwatch::report(Recorder& recorder, CUevent origin, int64_t begun) const {
  const auto timeOf = [&](size_t event) {
    float milliseconds = 0;
    driver().eventElapsedTime(&milliseconds, origin, events_[event]);
    return begun + std::llround(1e6 * milliseconds);
  };
  std::vector<Span> spans;
  for (const auto& [span, start, end] : laps_) {
    spans.push_back(span);
    spans.back().start = timeOf(start);
    spans.back().end = std::max<int64_t>(spans.back().start, timeOf(end));
  }
  recorder.add(spans);
}

} // namespace ingot::cuda
