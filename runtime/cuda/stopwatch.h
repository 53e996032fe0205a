#pragma once

#include "runtime/cuda/context.h"
#include "runtime/profile/span.h"

#include <vector>

namespace ingot {
class Recorder;
}

namespace ingot::cuda {

/// Events around each command of a graph, which every launch of the graph records anew.
class Stopwatch {
public:
  /// At the start of the capture.
  explicit Stopwatch(CUstream stream) : origin_(mark(stream)) {}

  void beginEntry() { entries_.emplace_back(); }
  /// These two go around a command.
  void start(const Span& span, CUstream stream);
  void stop(CUstream stream);

  /// The graph must have ended. `launched` is the time at which the host launched it.
  void report(Recorder& recorder, int64_t launched) const;

private:
  struct Lap {
    Span span;
    size_t start, end;
  };

  /// Returns the event's position.
  size_t mark(CUstream stream);

  std::vector<DriverHandle<CUevent>> events_;
  size_t origin_;
  std::vector<std::vector<Lap>> entries_;
};

} // namespace ingot::cuda
