#include "tests/simulated_gpu/extensions.h"

#include "tests/simulated_gpu/driver/call.h"

#include <utility>

using namespace ingot::sim;

namespace {

/// What the running work has reported. An exception would have to cross the library's code.
thread_local std::optional<Fault> reported;
thread_local bool mustRetry = false;

} // namespace

CUresult ingotSimEnqueue(CUstream stream, const char* name, void (*run)(void* closure),
                         void (*destroy)(void* closure), void* closure) {
  const std::shared_ptr<void> owned(closure, destroy);
  return withContext([&](Context& context) {
    context.enqueue(stream, [&context, label = std::string(name), run, owned] {
      reported.reset();
      run(owned.get());
      if (std::exchange(mustRetry, false))
        throw Unfinished();
      ++context.statistics[label].launches;
      if (reported)
        fail(reported->error, "{}: {}", label, reported->message);
    });
  });
}

void* ingotSimMemory(CUdeviceptr address, size_t bytes) {
  void* found = nullptr;
  withDriver([&](Driver& driver) {
    if (driver.context)
      found = driver.context->memory.find(address, bytes);
  });
  return found;
}

void ingotSimRetry() { mustRetry = true; }

void ingotSimFault(CUresult error, const char* message) {
  if (!reported)
    reported = Fault{error, message};
}
