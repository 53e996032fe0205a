// The driver API: initialisation, the device and its primary context.

#include "tests/simulated_gpu/driver/call.h"

#include <unistd.h>

using namespace ingot::sim;

namespace {

const Settings& deviceOf(const Driver& driver, CUdevice device) {
  const Settings& settings = driver.machine();
  if (device < 0 || device >= settings.devices)
    fail(CUDA_ERROR_INVALID_DEVICE, "there is no device {}", device);
  return settings;
}

int attributeOf(const Settings& settings, CUdevice_attribute attribute) {
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    return settings.capability / 10;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    return settings.capability % 10;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    return kThreadsPerBlock;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
    return kDefaultSharedBytes;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    return settings.sharedBytesPerBlock();
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    return kMultiprocessors;
  case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
    return kWarpSize;
  default:
    fail(CUDA_ERROR_NOT_SUPPORTED, "attribute {} is not simulated", static_cast<int>(attribute));
  }
}

void synchronize(Context& context) {
  for (auto& [handle, stream] : context.streams.all())
    if (stream.captured)
      stream.captured->capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                           "a stream of the context is being captured");
  ++context.statistics["cuCtxSynchronize"].launches;
  context.drain();
}

} // namespace

CUresult cuInit(unsigned flags) {
  return withDriver([&](Driver& driver) {
    if (flags != 0)
      fail(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    if (driver.context)
      return;
    driver.settings.reset();
    const Settings settings = Settings::fromEnvironment();
    if (settings.devices == 0)
      throw Fault{CUDA_ERROR_NO_DEVICE};
    driver.settings = settings;
  });
}

CUresult cuDriverGetVersion(int* version) {
  return withDriver([&](Driver&) { *version = Settings::fromEnvironment().driverVersion; });
}

CUresult cuDeviceGetCount(int* count) {
  return withDriver([&](Driver& driver) { *count = driver.machine().devices; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return withDriver([&](Driver& driver) {
    deviceOf(driver, ordinal);
    *device = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return withDriver([&](Driver& driver) {
    std::snprintf(name, length, "Simulated GPU (sm_%d)", deviceOf(driver, device).capability);
  });
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return withDriver([&](Driver& driver) {
    *uuid = {};
    std::snprintf(uuid->bytes, sizeof uuid->bytes, "%d",
                  deviceOf(driver, device).devices == 1 ? getpid() : device);
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return withDriver(
      [&](Driver& driver) { *value = attributeOf(deviceOf(driver, device), attribute); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return withDriver([&](Driver& driver) {
    const Settings& settings = deviceOf(driver, device);
    if (driver.context && driver.context->device != device)
      fail(CUDA_ERROR_NOT_SUPPORTED, "two devices in one process are not simulated");
    if (driver.retains++ == 0)
      driver.context = std::make_unique<Context>(settings);
    driver.context->device = device;
    *context = driver.context->handle;
  });
}

/// Work that nobody has waited for ends with the context, undone.
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return withDriver([&](Driver& driver) {
    deviceOf(driver, device);
    if (driver.retains == 0)
      fail(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    if (--driver.retains > 0)
      return;
    const std::unique_ptr<Context> context = std::move(driver.context);
    context->appendStatistics();
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return withDriver([&](Driver& driver) {
    driver.machine();
    if (context && (!driver.context || driver.context->handle != context))
      fail(CUDA_ERROR_INVALID_CONTEXT, "the context does not exist, or no longer does");
    Driver::current = context;
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return withDriver([&](Driver& driver) {
    driver.machine();
    *context = Driver::current;
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return withContext([&](Context& context) { *device = context.device; });
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext context) {
  return withDriver([&](Driver& driver) { *device = driver.contextOf(context).device; });
}

CUresult cuCtxSynchronize() { return withContext(synchronize); }

CUresult cuCtxSynchronize_v2(CUcontext context) {
  return withDriver([&](Driver& driver) { synchronize(driver.contextOf(context)); });
}
