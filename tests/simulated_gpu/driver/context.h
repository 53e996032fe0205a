// The primary context: everything that the driver's calls create and act on.
#pragma once

#include "tests/simulated_gpu/driver/handles.h"
#include "tests/simulated_gpu/driver/schedule.h"
#include "tests/simulated_gpu/driver/settings.h"
#include "tests/simulated_gpu/ptx/grid.h"
#include "tests/simulated_gpu/ptx/module.h"

#include <chrono>
#include <random>
#include <set>
#include <thread>

namespace ingot::sim {

struct Graph {
  Schedule work;
  /// Recorded with CU_EVENT_RECORD_EXTERNAL: each launch records them anew.
  std::vector<CUevent> events;
  int64_t nodes = 0;
  /// Those that were captured from a stream of a raised priority.
  int64_t urgentNodes = 0;
};

struct Capture {
  enum class State : uint8_t { active, invalidated, ended };

  CUstream origin;
  CUstreamCaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  State state = State::active;
  Graph graph;

  /// One violation spoils the whole capture.
  [[noreturn]] void invalidate(CUresult error, std::string_view reason);
};

/// A place in the order of the work that a capture records.
struct CapturePoint {
  std::shared_ptr<Capture> capture;
  Clock position;
};

struct Stream {
  /// Its index in a Clock.
  size_t number;
  bool blocking;
  int priority = 0;
  Clock position;
  /// While it is being captured.
  std::optional<CapturePoint> captured;
};

struct Event {
  bool timed;
  /// Where it was last recorded: outside a capture, inside one, or neither.
  std::optional<Clock> position;
  std::optional<CapturePoint> captured;
  std::chrono::steady_clock::time_point time;
};

struct Function {
  CUmodule module;
  const Kernel* kernel;
  size_t dynamicSharedLimit;
};

struct Context {
  explicit Context(const Settings& machine) : settings(machine), random(machine.seed) {}

  /// Defers a task, or records it if the stream is being captured.
  void enqueue(CUstream target, Task task);
  /// Runs deferred work until the goal is reached. A Fault in it poisons the context.
  void advanceTo(const Clock& goal);
  /// False if the goal had not been reached; then it comes one task closer, so that polling ends.
  bool poll(const Clock& goal);
  /// What freeing memory and unloading a module do implicitly.
  void drain() { advanceTo(Clock(pending.end())); }

  /// For calls that may synchronise behind the caller's back, which a capture forbids.
  void requireNoCapture();

  void appendStatistics() const;

  const Settings settings;
  CUdevice device = 0;
  CUcontext handle = std::bit_cast<CUcontext>(freshHandle());
  std::mt19937_64 random;
  /// After a fault, the result of every call. On hardware it lasts as long as the process; here as
  /// long as the context, so that a test can go on.
  CUresult poison = CUDA_SUCCESS;

  DeviceMemory memory;
  /// By the first byte of each allocation.
  std::map<const std::byte*, std::vector<std::byte>, std::greater<>> pinned;
  /// Those of them that a stream may read in place. They have the same address on the device.
  std::set<CUdeviceptr> mapped;

  Handles<CUmodule, Module> modules{"module"};
  Handles<CUfunction, Function> functions{"function"};
  Handles<CUstream, Stream> streams{"stream"};
  Handles<CUevent, Event> events{"event"};
  Handles<CUgraph, Graph> graphs{"graph"};
  Handles<CUgraphExec, Graph> executables{"executable graph"};
  size_t streamsCreated = 0;

  Schedule pending;
  std::map<std::string, Statistics> statistics;

private:
  void step(const Clock& goal, bool overtaking);
};

} // namespace ingot::sim
