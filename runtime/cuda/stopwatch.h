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
  /// These two go around a command.
  void start(const Span& span, CUstream stream);
  void stop(CUstream stream);

  /// The graph must have ended. The host recorded `origin` before it, at the time `begun`.
  void report(Recorder& recorder, CUevent origin, int64_t begun) const;

private:
  struct Lap {
    Span span;
    size_t start, end;
  };

  /// Returns the event's position.
  size_t mark(CUstream stream);

  std::vector<DriverHandle<CUevent>> events_;
  std::vector<Lap> laps_;
};

} // namespace ingot::cuda
