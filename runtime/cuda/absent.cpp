// Takes the place of this folder's other sources in a build without the CUDA toolkit.

#include "runtime/base/refuse.h"
#include "runtime/cuda/device.h"

#include <ingot/machine.h>

namespace ingot {

namespace {

[[noreturn]] void refuseCuda() {
  refuse("cannot use CUDA: this build of Ingot has no CUDA; build it with the CUDA 13 toolkit, or "
         "run on the CPU");
}

} // namespace

std::unique_ptr<Device> cuda::openDevice(const format::Program& /*program*/, int /*threads*/,
                                         const World& /*world*/, bool /*tunes*/) {
  refuseCuda();
}

std::string gpuArchitecture() { refuseCuda(); }

uint64_t availableGpuMemory() { refuseCuda(); }

} // namespace ingot
