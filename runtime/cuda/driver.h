// NVIDIA's driver, loaded at run time so that one binary serves machines with and without it.
#pragma once

#include "runtime/cuda/function.h"

#include <cuda.h>
#include <cudaTypedefs.h>

namespace ingot::cuda {

template <> std::string describe(CUresult status);

template <class Handle> using DriverHandle = Owned<CUresult, Handle>;

/// Throws an InputError if the driver lacks the function.
void* findInDriver(const char* name, int version);

// A function's signature depends on the version that is asked for, and the prototype in cuda.h is
// not always that of the newest, so one number chooses both the type and the address.
// NOLINTBEGIN(bugprone-macro-parentheses): it declares a member.
#define INGOT_FUNCTION(member, name, version)                                                      \
  Function<PFN_##name##_v##version> member = {#name, findInDriver(#name, version)}
// NOLINTEND(bugprone-macro-parentheses)

/// Every copy and fill here is on a stream: the others may return before they are done, and a
/// non-blocking stream would not wait for them.
struct Driver {
  INGOT_FUNCTION(deviceGetCount, cuDeviceGetCount, 2000);
  INGOT_FUNCTION(deviceGet, cuDeviceGet, 2000);
  INGOT_FUNCTION(deviceGetName, cuDeviceGetName, 2000);
  INGOT_FUNCTION(deviceGetUuid, cuDeviceGetUuid, 11040);
  INGOT_FUNCTION(deviceGetAttribute, cuDeviceGetAttribute, 2000);
  INGOT_FUNCTION(primaryCtxRetain, cuDevicePrimaryCtxRetain, 7000);
  INGOT_FUNCTION(primaryCtxRelease, cuDevicePrimaryCtxRelease, 11000);
  INGOT_FUNCTION(ctxSetCurrent, cuCtxSetCurrent, 4000);
  INGOT_FUNCTION(ctxGetStreamPriorityRange, cuCtxGetStreamPriorityRange, 5050);

  INGOT_FUNCTION(memGetInfo, cuMemGetInfo, 3020);
  INGOT_FUNCTION(memAlloc, cuMemAlloc, 3020);
  INGOT_FUNCTION(memFree, cuMemFree, 3020);
  INGOT_FUNCTION(memHostAlloc, cuMemHostAlloc, 2020);
  INGOT_FUNCTION(memHostGetDevicePointer, cuMemHostGetDevicePointer, 3020);
  INGOT_FUNCTION(memFreeHost, cuMemFreeHost, 2000);
  INGOT_FUNCTION(memcpyHtoDAsync, cuMemcpyHtoDAsync, 3020);
  INGOT_FUNCTION(memcpyDtoHAsync, cuMemcpyDtoHAsync, 3020);
  INGOT_FUNCTION(memcpyDtoDAsync, cuMemcpyDtoDAsync, 3020);
  INGOT_FUNCTION(memsetD8Async, cuMemsetD8Async, 3020);
  INGOT_FUNCTION(memsetD16Async, cuMemsetD16Async, 3020);
  INGOT_FUNCTION(memsetD32Async, cuMemsetD32Async, 3020);

  INGOT_FUNCTION(moduleLoadData, cuModuleLoadData, 2000);
  INGOT_FUNCTION(moduleUnload, cuModuleUnload, 2000);
  INGOT_FUNCTION(moduleGetFunction, cuModuleGetFunction, 2000);
  INGOT_FUNCTION(funcSetAttribute, cuFuncSetAttribute, 9000);
  INGOT_FUNCTION(funcGetParamInfo, cuFuncGetParamInfo, 12040);
  INGOT_FUNCTION(launchKernel, cuLaunchKernel, 4000);
  INGOT_FUNCTION(launchHostFunc, cuLaunchHostFunc, 10000);

  INGOT_FUNCTION(streamCreate, cuStreamCreateWithPriority, 5050);
  INGOT_FUNCTION(streamDestroy, cuStreamDestroy, 4000);
  INGOT_FUNCTION(streamSynchronize, cuStreamSynchronize, 2000);
  INGOT_FUNCTION(streamQuery, cuStreamQuery, 2000);
  INGOT_FUNCTION(streamWaitEvent, cuStreamWaitEvent, 3020);
  INGOT_FUNCTION(streamWaitValue32, cuStreamWaitValue32, 11070);
  INGOT_FUNCTION(eventCreate, cuEventCreate, 2000);
  INGOT_FUNCTION(eventDestroy, cuEventDestroy, 4000);
  INGOT_FUNCTION(eventRecord, cuEventRecord, 2000);
  INGOT_FUNCTION(eventRecordWithFlags, cuEventRecordWithFlags, 11010);
  INGOT_FUNCTION(eventSynchronize, cuEventSynchronize, 2000);
  INGOT_FUNCTION(eventQuery, cuEventQuery, 2000);
  INGOT_FUNCTION(eventElapsedTime, cuEventElapsedTime, 12080);

  INGOT_FUNCTION(streamBeginCapture, cuStreamBeginCapture, 10010);
  INGOT_FUNCTION(streamEndCapture, cuStreamEndCapture, 10000);
  INGOT_FUNCTION(graphDestroy, cuGraphDestroy, 10000);
  INGOT_FUNCTION(graphInstantiate, cuGraphInstantiateWithFlags, 11040);
  INGOT_FUNCTION(graphExecDestroy, cuGraphExecDestroy, 10000);
  INGOT_FUNCTION(graphLaunch, cuGraphLaunch, 10000);
};

#undef INGOT_FUNCTION

/// Throws an InputError if there is no driver, if it is too old, or if it finds no GPU.
void initializeDriver();

/// Whether CUDA_LAUNCH_BLOCKING is 1. Commands then run one by one, and a fault names its kernel.
bool isLaunchBlocking();

/// `initializeDriver` must have succeeded.
const Driver& driver();

} // namespace ingot::cuda
