#include "tests/simulated_gpu/driver/call.h"

#include <mutex>

namespace ingot::sim {

namespace {

struct LockedDriver {
  /// Recursive, since a library's work calls back from within a synchronisation.
  std::recursive_mutex mutex;
  Driver driver;
};

/// "cuMemAlloc_v2" from "CUresult cuMemAlloc_v2(CUdeviceptr *, size_t)".
std::string_view nameOf(std::source_location function) {
  std::string_view name = function.function_name();
  name = name.substr(0, name.find('('));
  return name.substr(name.find_last_of(" *") + 1);
}

} // namespace

const Settings& Driver::machine() const {
  if (!settings)
    fail(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
  return *settings;
}

Context& Driver::contextOf(CUcontext handle) {
  machine();
  if (!handle && !current)
    fail(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  if (!context || context->handle != (handle ? handle : current))
    fail(CUDA_ERROR_INVALID_CONTEXT, "the context does not exist, or no longer does");
  if (context->poison != CUDA_SUCCESS)
    throw Fault{context->poison};
  return *context;
}

CUresult withDriver(const std::function<void(Driver&)>& body, std::source_location caller) {
  // Never destroyed, since a client's static objects may call in at exit.
  static auto& [mutex, driver] = *new LockedDriver();
  const std::scoped_lock lock(mutex);
  try {
    if (Driver::isInHostFunction)
      fail(CUDA_ERROR_NOT_PERMITTED, "a host function must not call the driver");
    body(driver);
    return CUDA_SUCCESS;
  } catch (const Fault& fault) {
    if (!fault.message.empty())
      fmt::print(stderr, "simulated GPU: {}: {}\n", nameOf(caller), fault.message);
    return fault.error;
  }
}

CUresult withContext(const std::function<void(Context&)>& body, std::source_location caller) {
  return withDriver([&](Driver& driver) { body(driver.contextOf(nullptr)); }, caller);
}

} // namespace ingot::sim
