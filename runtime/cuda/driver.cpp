#include "runtime/cuda/driver.h"

#include "runtime/base/refuse.h"

#include <dlfcn.h>

#include <cstdlib>

namespace ingot::cuda {

namespace {

/// CUDA 13.0, as 1000 major + 10 minor.
constexpr int kOldestVersion = 13000;

[[noreturn]] void refuseCuda(std::string_view cause) {
  refuse("cannot use CUDA: {}, or run on the CPU", cause);
}

[[noreturn]] void refuseOldDriver(std::string_view fault) {
  refuseCuda(fmt::format("the NVIDIA driver {}, and Ingot needs CUDA 13.0; install driver 580 or "
                         "later",
                         fault));
}

/// The library stays loaded: the driver has threads of its own.
template <class Pointer> Function<Pointer> exported(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    refuseCuda("there is no NVIDIA driver (libcuda.so.1); install driver 580 or later");
  void* address = dlsym(library, name);
  if (!address)
    refuseOldDriver(fmt::format("lacks {}", name));
  return {name, address};
}

} // namespace

template <> std::string describe(CUresult status) {
  // Not through `driver()`, which may be what failed.
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (exported<PFN_cuGetErrorName_v6000>("cuGetErrorName").attempt(status, &name) ||
      exported<PFN_cuGetErrorString_v6000>("cuGetErrorString").attempt(status, &meaning))
    return fmt::format("error {}", static_cast<int>(status));
  const bool isFault =
      status == CUDA_ERROR_ILLEGAL_ADDRESS || status == CUDA_ERROR_ASSERT ||
      (status >= CUDA_ERROR_HARDWARE_STACK_ERROR && status <= CUDA_ERROR_LAUNCH_FAILED);
  // The process can do nothing more on the GPU, but a run repeats its bits, and so its fault.
  return fmt::format("{} ({}){}", name, meaning,
                     isFault && !isLaunchBlocking()
                         ? "; to name the kernel, run again with CUDA_LAUNCH_BLOCKING=1"
                         : "");
}

bool isLaunchBlocking() {
  const char* variable = std::getenv("CUDA_LAUNCH_BLOCKING");
  return variable && std::string_view(variable) == "1";
}

void* findInDriver(const char* name, int version) {
  void* address = nullptr;
  CUdriverProcAddressQueryResult found = {};
  exported<PFN_cuGetProcAddress_v12000>("cuGetProcAddress_v2")(name, &address, version,
                                                               CU_GET_PROC_ADDRESS_DEFAULT, &found);
  // The look-up reports success even if the function is missing.
  if (!address)
    refuseOldDriver(fmt::format("lacks {}", name));
  return address;
}

void initializeDriver() {
  switch (const CUresult status = exported<PFN_cuInit_v2000>("cuInit").attempt(0)) {
  case CUDA_SUCCESS:
    break;
  case CUDA_ERROR_STUB_LIBRARY:
    refuseCuda("there is no NVIDIA driver, only the toolkit's stub of libcuda.so.1; install driver "
               "580 or later");
  case CUDA_ERROR_NO_DEVICE:
    refuseCuda("the NVIDIA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  default:
    refuseCuda(fmt::format("the NVIDIA driver fails to start with {}; check nvidia-smi",
                           describe(status)));
  }
  int version = 0;
  exported<PFN_cuDriverGetVersion_v2020>("cuDriverGetVersion")(&version);
  if (version < kOldestVersion)
    refuseOldDriver(fmt::format("supports CUDA {}.{}", version / 1000, version % 1000 / 10));
}

const Driver& driver() {
  static const Driver functions;
  return functions;
}

} // namespace ingot::cuda
