#include "runtime/cuda/function.h"

#include <fmt/core.h>
#include <ingot/error.h>

#include <atomic>
#include <cstdio>

namespace ingot::cuda {

namespace {

/// A kernel's fault makes every later call in the process fail.
std::atomic<bool> hasFailed = false;

} // namespace

void throwFailure(std::string_view function, std::string_view status) {
  hasFailed = true;
  throw Error(fmt::format("the GPU failed: {} returned {}", function, status));
}

void warnOfFailure(const char* function, int status) noexcept {
  if (!hasFailed.exchange(true))
    std::fprintf(stderr, "ingot: warning: %s returned error %d\n", function, status);
}

} // namespace ingot::cuda
