// What every call of the driver API passes through: the lock, the state that it needs, and the
// translation of a Fault into a message and a result.
#pragma once

#include "tests/simulated_gpu/driver/context.h"

#include <source_location>

namespace ingot::sim {

struct Driver {
  /// Set by `cuInit`.
  std::optional<Settings> settings;
  std::unique_ptr<Context> context;
  int retains = 0;
  static inline thread_local CUcontext current = nullptr;
  static inline thread_local bool isInHostFunction = false;

  const Settings& machine() const;
  /// The context with this handle; if it is null, the calling thread's.
  Context& contextOf(CUcontext handle);
};

/// A Fault's message goes to standard error. Results that a correct program may meet, such as
/// running out of memory, have none.
CUresult withDriver(const std::function<void(Driver&)>& body,
                    std::source_location caller = std::source_location::current());

CUresult withContext(const std::function<void(Context&)>& body,
                     std::source_location caller = std::source_location::current());

} // namespace ingot::sim
