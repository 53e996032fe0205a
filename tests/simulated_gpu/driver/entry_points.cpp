// The driver API: looking a function up by its base name and a version.

#include "tests/simulated_gpu/driver/call.h"

#include <cudaTypedefs.h>

using namespace ingot::sim;

namespace {

struct EntryPoint {
  std::string_view name;
  /// The release that introduced this signature.
  int version;
  void* address;
};

template <class Pointer> void* addressOf(Pointer function) {
  return reinterpret_cast<void*>(function);
}

// cuda.h's macros turn the name into that of the exported function, but only where it is not quoted
// or pasted. The typedef has the compiler check each version against the function's signature.
#define ENTRY(name, version) {#name, version, addressOf<PFN_##name##_v##version>(name)}
#define ENTRY_V2(name, version) {#name, version, addressOf<PFN_##name##_v##version>(name##_v2)}

/// The versions of one name ascend.
const EntryPoint kEntryPoints[] = {ENTRY(cuInit, 2000),
                                   ENTRY(cuDriverGetVersion, 2020),
                                   ENTRY(cuGetErrorName, 6000),
                                   ENTRY(cuGetErrorString, 6000),
                                   ENTRY(cuGetProcAddress, 12000),
                                   ENTRY(cuDeviceGetCount, 2000),
                                   ENTRY(cuDeviceGet, 2000),
                                   ENTRY(cuDeviceGetName, 2000),
                                   ENTRY(cuDeviceGetUuid, 11040),
                                   ENTRY(cuDeviceGetAttribute, 2000),
                                   ENTRY(cuDevicePrimaryCtxRetain, 7000),
                                   ENTRY(cuDevicePrimaryCtxRelease, 11000),
                                   ENTRY(cuCtxSetCurrent, 4000),
                                   ENTRY(cuCtxGetCurrent, 4000),
                                   ENTRY(cuCtxGetStreamPriorityRange, 5050),
                                   ENTRY(cuCtxGetDevice, 2000),
                                   ENTRY_V2(cuCtxGetDevice, 13000),
                                   ENTRY(cuCtxSynchronize, 2000),
                                   ENTRY_V2(cuCtxSynchronize, 13000),

                                   ENTRY(cuMemGetInfo, 3020),
                                   ENTRY(cuMemAlloc, 3020),
                                   ENTRY(cuMemFree, 3020),
                                   ENTRY(cuMemHostAlloc, 2020),
                                   ENTRY(cuMemHostGetDevicePointer, 3020),
                                   ENTRY(cuMemFreeHost, 2000),
                                   ENTRY(cuMemcpyHtoDAsync, 3020),
                                   ENTRY(cuMemcpyDtoHAsync, 3020),
                                   ENTRY(cuMemcpyDtoDAsync, 3020),
                                   ENTRY(cuMemsetD8Async, 3020),
                                   ENTRY(cuMemsetD16Async, 3020),
                                   ENTRY(cuMemsetD32Async, 3020),

                                   ENTRY(cuModuleLoadData, 2000),
                                   ENTRY(cuModuleUnload, 2000),
                                   ENTRY(cuModuleGetFunction, 2000),
                                   ENTRY(cuFuncSetAttribute, 9000),
                                   ENTRY(cuFuncGetParamInfo, 12040),
                                   ENTRY(cuLaunchKernel, 4000),
                                   ENTRY(cuLaunchHostFunc, 10000),

                                   ENTRY(cuStreamCreate, 2000),
                                   ENTRY(cuStreamCreateWithPriority, 5050),
                                   ENTRY(cuStreamDestroy, 4000),
                                   ENTRY(cuStreamSynchronize, 2000),
                                   ENTRY(cuStreamQuery, 2000),
                                   ENTRY(cuStreamWaitEvent, 3020),
                                   ENTRY(cuStreamWaitValue32, 11070),
                                   ENTRY(cuEventCreate, 2000),
                                   ENTRY(cuEventDestroy, 4000),
                                   ENTRY(cuEventRecord, 2000),
                                   ENTRY(cuEventRecordWithFlags, 11010),
                                   ENTRY(cuEventSynchronize, 2000),
                                   ENTRY(cuEventQuery, 2000),
                                   ENTRY(cuEventElapsedTime, 12080),

                                   ENTRY(cuStreamBeginCapture, 10010),
                                   ENTRY(cuStreamEndCapture, 10000),
                                   ENTRY(cuStreamIsCapturing, 10000),
                                   ENTRY(cuGraphDestroy, 10000),
                                   ENTRY(cuGraphInstantiateWithFlags, 11040),
                                   ENTRY(cuGraphExecDestroy, 10000),
                                   ENTRY(cuGraphLaunch, 10000)};

#undef ENTRY
#undef ENTRY_V2

} // namespace

/// As with a real driver, a missing function is a success and a null pointer.
CUresult cuGetProcAddress(const char* name, void** address, int version, cuuint64_t /*flags*/,
                          CUdriverProcAddressQueryResult* status) {
  return withDriver([&](Driver&) {
    *address = nullptr;
    const int driverVersion = Settings::fromEnvironment().driverVersion;
    if (version > driverVersion)
      fail(CUDA_ERROR_INVALID_VALUE, "version {} of {} is newer than the driver, {}", version, name,
           driverVersion);
    CUdriverProcAddressQueryResult failure = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    for (const EntryPoint& entry : kEntryPoints) {
      if (entry.name != name)
        continue;
      failure = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
      if (entry.version <= version)
        *address = entry.address;
    }
    if (status)
      *status = *address ? CU_GET_PROC_ADDRESS_SUCCESS : failure;
  });
}

/// NVIDIA's own libraries reach the driver through private tables. NVRTC calls this for its cache
/// without checking that it exists, and does without the cache if it fails.
CUresult cuGetExportTable(const void** table, const CUuuid* /*id*/) {
  *table = nullptr;
  return CUDA_ERROR_NOT_SUPPORTED;
}
