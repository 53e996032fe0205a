#include "runtime/cuda/context.h"

#include "runtime/base/refuse.h"
#include "runtime/ranks/job.h"

#include <ingot/machine.h>

#include <array>

namespace ingot {

namespace cuda {

namespace {

/// The first compute capability with bf16 and asynchronous copies.
constexpr int kOldestCapability = 80;

} // namespace

GpuInfo GpuInfo::find() {
  initializeDriver();
  GpuInfo gpu;
  int count = 0;
  driver().deviceGetCount(&count);
  driver().deviceGet(&gpu.device, Job::positionOnMachine() % count);
  std::array<char, 256> name = {};
  driver().deviceGetName(name.data(), name.size() - 1, gpu.device);
  gpu.name = name.data();

  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    driver().deviceGetAttribute(&value, which, gpu.device);
    return value;
  };
  gpu.capability = (10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)) +
                   attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  if (gpu.capability < kOldestCapability)
    refuse("cannot use CUDA: the GPU, {}, is sm_{}, and Ingot needs sm_{} or later; use a newer "
           "GPU, or run on the CPU",
           gpu.name, gpu.capability, kOldestCapability);
  gpu.sharedBytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  gpu.multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  return gpu;
}

std::string GpuInfo::architecture() const {
  return fmt::format("sm_{}{}", capability, capability == 90 ? "a" : "");
}

Context::Context() : gpu_(GpuInfo::find()) {
  const CUresult status = driver().primaryCtxRetain.attempt(&context_, gpu_.device);
  if (status == CUDA_ERROR_OUT_OF_MEMORY || status == CUDA_ERROR_DEVICE_UNAVAILABLE)
    refuse("cannot use CUDA: other processes have taken the GPU, {}, or all of its memory; choose "
           "another with CUDA_VISIBLE_DEVICES",
           gpu_.name);
  driver().primaryCtxRetain.check(status);
  makeCurrent();
}

Context::~Context() { driver().primaryCtxRelease.cleanUp(gpu_.device); }

void Context::drain(CUstream stream) const noexcept {
  driver().ctxSetCurrent.cleanUp(context_);
  driver().streamSynchronize.cleanUp(stream);
}

uint64_t Context::freeBytes() const {
  size_t free = 0;
  size_t total = 0;
  driver().memGetInfo(&free, &total);
  return free;
}

DriverHandle<CUstream> createStream(bool isUrgent) {
  int least = 0;
  int greatest = 0;
  if (isUrgent)
    driver().ctxGetStreamPriorityRange(&least, &greatest);
  DriverHandle<CUstream> stream(driver().streamDestroy);
  // Any use of the legacy stream, by any library, would break a capture on a blocking one.
  driver().streamCreate(stream.slot(), CU_STREAM_NON_BLOCKING, greatest);
  return stream;
}

DriverHandle<CUevent> createEvent(CUevent_flags flags) {
  DriverHandle<CUevent> event(driver().eventDestroy);
  driver().eventCreate(event.slot(), flags);
  return event;
}

} // namespace cuda

std::string gpuArchitecture() { return cuda::GpuInfo::find().architecture(); }

uint64_t availableGpuMemory() { return cuda::Context().freeBytes(); }

} // namespace ingot
