// What the simulated driver exports besides the driver API: enough for the stand-in of a library,
// such as cuBLASLt, to do its arithmetic on the host as if it were a kernel.

#pragma once

#include <cuda.h>

#include <cstddef>

extern "C" {

/// Enqueues `run(closure)` on `stream`. Like a kernel it is deferred, and a capture records it, so
/// it may run any number of times or never. `destroy(closure)` is called exactly once, even if this
/// call fails. `name` labels the work in messages and in the statistics.
///
/// `run` may call the three functions below, and nothing else of the driver's.
CUresult ingotSimEnqueue(CUstream stream, const char* name, void (*run)(void* closure),
                         void (*destroy)(void* closure), void* closure);

/// Where the host finds `bytes` bytes of device memory, or null unless one allocation holds all of
/// them. It may also be called outside `run`, to check an address.
void* ingotSimMemory(CUdeviceptr address, size_t bytes);

/// Fails the running work as a kernel's fault would: prints `message`, and makes `error` the result
/// of every later call on the context.
void ingotSimFault(CUresult error, const char* message);

/// Says that the running work waits for another process. Its stream stands still, and `run` is
/// called again the next time that the host waits or polls.
void ingotSimRetry();
}
