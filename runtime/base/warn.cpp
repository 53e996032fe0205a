#include "runtime/base/warn.h"

#include <ingot/warnings.h>

#include <mutex>
#include <utility>

namespace ingot {

namespace {

std::mutex mutex;
WarningHandler current;

} // namespace

WarningHandler setWarningHandler(WarningHandler handler) {
  const std::scoped_lock lock(mutex);
  return std::exchange(current, std::move(handler));
}

void warn(std::string_view message) {
  std::unique_lock lock(mutex);
  const WarningHandler handler = current;
  lock.unlock();
  if (handler)
    handler(message);
}

} // namespace ingot
