#include "tests/runtime/heap_counter.h"

#include <atomic>
#include <cstdlib>
#include <new>

// Where the linker puts the executable's start and the end of its code.
extern const char kExecutableStart asm("__executable_start");
extern const char kCodeEnd asm("etext");

namespace {

std::atomic<int64_t> allocations = 0;
std::atomic<int64_t> ownAllocations = 0;

} // namespace

int64_t ingot::test::heapAllocations() { return allocations; }
int64_t ingot::test::ownHeapAllocations() { return ownAllocations; }

void* operator new(size_t size, const std::nothrow_t&) noexcept {
  ++allocations;
  return std::malloc(size);
}

void* operator new(size_t size) {
  if (const void* caller = __builtin_return_address(0);
      caller >= &kExecutableStart && caller < &kCodeEnd)
    ++ownAllocations;
  if (void* memory = operator new(size, std::nothrow))
    return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
