// The driver API: allocation, copies and fills. The synchronous copies and fills are left out: they
// may return before they are done, and a non-blocking stream would not wait for them.

#include "tests/simulated_gpu/driver/call.h"

#include <algorithm>
#include <cstring>

using namespace ingot::sim;

namespace {

std::byte* bytesAt(Context& context, CUdeviceptr address, size_t bytes) {
  std::byte* found = context.memory.find(address, bytes);
  if (!found)
    fail(CUDA_ERROR_INVALID_VALUE, "out-of-bounds access of {} bytes at {}", bytes,
         context.memory.describe(address));
  return found;
}

/// A real driver also takes pageable memory, but then a copy may block, and a graph that has
/// captured it rereads an address that nothing keeps alive.
std::byte* bytesAt(Context& context, const void* pointer, size_t bytes) {
  const auto found = context.pinned.lower_bound(static_cast<const std::byte*>(pointer));
  if (found != context.pinned.end()) {
    std::vector<std::byte>& storage = found->second;
    const size_t offset =
        reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(found->first);
    if (offset < storage.size() && bytes <= storage.size() - offset)
      return &storage[offset];
  }
  fail(CUDA_ERROR_INVALID_VALUE, "the {} bytes at {} are not all pinned", bytes, pointer);
}

/// Addresses are checked at once and again when they are used, since a graph may outlive them.
template <class To, class From>
void enqueueCopy(Context& context, To to, From from, size_t bytes, CUstream stream) {
  if (bytes == 0)
    return;
  const auto target = reinterpret_cast<uintptr_t>(bytesAt(context, to, bytes));
  const auto source = reinterpret_cast<uintptr_t>(bytesAt(context, from, bytes));
  if (target < source + bytes && source < target + bytes)
    fail(CUDA_ERROR_INVALID_VALUE, "the source and the destination overlap");
  context.enqueue(stream, [=, &context] {
    std::memcpy(bytesAt(context, to, bytes), bytesAt(context, from, bytes), bytes);
  });
}

template <class T>
void enqueueFill(Context& context, CUdeviceptr address, T value, size_t count, CUstream stream) {
  if (address % sizeof(T) != 0)
    fail(CUDA_ERROR_INVALID_VALUE, "{:#x} is misaligned for {}-byte values", address, sizeof(T));
  if (count == 0)
    return;
  bytesAt(context, address, count * sizeof(T));
  context.enqueue(stream, [=, &context] {
    std::byte* bytes = bytesAt(context, address, count * sizeof(T));
    std::memcpy(bytes, &value, sizeof(T));
    for (size_t done = 1; done < count; done *= 2)
      std::memcpy(bytes + done * sizeof(T), bytes, std::min(done, count - done) * sizeof(T));
  });
}

size_t freeBytes(const Context& context) {
  return context.settings.memoryBytes -
         std::min(context.settings.memoryBytes, context.memory.usedBytes());
}

void checkAllocation(Context& context, size_t bytes) {
  context.requireNoCapture();
  if (bytes == 0)
    fail(CUDA_ERROR_INVALID_VALUE, "cannot allocate 0 bytes");
}

} // namespace

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return withContext([&](Context& context) {
    *free = freeBytes(context);
    *total = context.settings.memoryBytes;
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return withContext([&](Context& context) {
    checkAllocation(context, bytes);
    if (bytes > freeBytes(context))
      throw Fault{CUDA_ERROR_OUT_OF_MEMORY};
    *address = context.memory.allocate(bytes);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return withContext([&](Context& context) {
    context.requireNoCapture();
    context.drain();
    if (!context.memory.release(address))
      fail(CUDA_ERROR_INVALID_VALUE, "cannot free {}", context.memory.describe(address));
  });
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  return withContext([&](Context& context) {
    checkAllocation(context, bytes);
    std::vector<std::byte> storage = poisonedBytes(bytes);
    std::byte* const first = storage.data();
    context.pinned.emplace(first, std::move(storage));
    if ((flags & CU_MEMHOSTALLOC_DEVICEMAP) != 0)
      context.mapped.insert(std::bit_cast<CUdeviceptr>(first));
    *pointer = first;
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* pointer, unsigned flags) {
  return withContext([&](Context& context) {
    *address = std::bit_cast<CUdeviceptr>(pointer);
    if (flags != 0 || !context.mapped.contains(*address))
      fail(CUDA_ERROR_INVALID_VALUE, "no mapped allocation starts at {}, or the flags are not 0",
           pointer);
  });
}

CUresult cuMemFreeHost(void* pointer) {
  return withContext([&](Context& context) {
    context.requireNoCapture();
    context.drain();
    context.mapped.erase(std::bit_cast<CUdeviceptr>(pointer));
    if (context.pinned.erase(static_cast<std::byte*>(pointer)) == 0)
      fail(CUDA_ERROR_INVALID_VALUE, "no pinned allocation starts at {}", pointer);
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return withContext([&](Context& context) { enqueueCopy(context, to, from, bytes, stream); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return withContext([&](Context& context) { enqueueCopy(context, to, from, bytes, stream); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return withContext([&](Context& context) { enqueueCopy(context, to, from, bytes, stream); });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return withContext([&](Context& context) { enqueueFill(context, to, value, count, stream); });
}

CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
  return withContext([&](Context& context) { enqueueFill(context, to, value, count, stream); });
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return withContext([&](Context& context) { enqueueFill(context, to, value, count, stream); });
}
