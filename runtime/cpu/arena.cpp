#include "runtime/cpu/arena.h"

#include "runtime/base/refuse.h"

#include <ingot/machine.h>
#include <ingot/types.h>
#include <sys/mman.h>

#include <memory>

namespace ingot::cpu {

namespace {

constexpr size_t kHugePage = 2_MiB;

[[noreturn]] void refuseSize(uint64_t bytes, const std::string& reason) {
  refuse("the model needs {} of memory, but {}; use a smaller model, batch or sequence length",
         formatBytes(bytes), reason);
}

} // namespace

Arena::Arena(uint64_t bytes, int processes) {
  // The system would grant more than it has, and kill the process when the pages are written.
  if (const uint64_t available = availableMemory() / processes; bytes > available)
    refuseSize(bytes, fmt::format("only {} is available{}", formatBytes(available),
                                  processes > 1 ? " to each rank of this machine" : ""));

  // The slack for alignment is addresses alone: it stays inaccessible and is never charged.
  size_t reserved = bytes + kHugePage;
  void* start = mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED)
    refuseSize(bytes, fmt::format("the system refuses it ({})", lastSystemError()));
  addresses_ = {static_cast<uint8_t*>(start), {reserved}};

  std::align(kHugePage, bytes, start, reserved);
  if (mprotect(start, bytes, PROT_READ | PROT_WRITE) != 0)
    refuseSize(bytes, fmt::format("the system refuses it ({})", lastSystemError()));
  // Only advice: without huge pages the run is slower, not wrong.
  madvise(start, bytes, MADV_HUGEPAGE);
  bytes_ = {static_cast<uint8_t*>(start), bytes};
}

} // namespace ingot::cpu
