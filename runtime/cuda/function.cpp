#include "runtime/cuda/function.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <ingot/error.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

namespace ingot::cuda {

namespace {

/// A kernel's fault makes every later call in the process fail.
std::atomic<bool> hasFailed = false;

} // namespace

void* openToolkitLibrary(const std::string& name) {
  const char* variable = std::getenv("CUDA_HOME");
  const std::string toolkit = variable ? variable : "/usr/local/cuda";
  for (const std::string& folder : {std::string(), toolkit + "/lib64/", toolkit + "/lib/"}) {
    if (void* library = dlopen((folder + name).c_str(), RTLD_NOW | RTLD_LOCAL))
      return library;
  }
  return nullptr;
}

void throwFailure(std::string_view function, std::string_view status) {
  hasFailed = true;
  throw Error(fmt::format("the GPU failed: {} returned {}", function, status));
}

void warnOfFailure(const char* function, int status) noexcept {
  if (!hasFailed.exchange(true))
    std::fprintf(stderr, "ingot: warning: %s returned error %d\n", function, status);
}

} // namespace ingot::cuda
