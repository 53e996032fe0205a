#pragma once

#include "runtime/cpu/arena.h"
#include "runtime/format/format.h"

#include <cstddef>
#include <cstdint>
#include <span>

namespace ingot::cpu {

/// The arena holds each thread's scratch, then the memory space. Scratch comes in whole cache
/// lines, so nothing needs padding and the arena has exactly the plan's size.
class Memory {
public:
  /// `processes` is how many processes on this machine each allocate this much.
  Memory(const format::Space& space, int threads, int processes)
      : scratchBytes_(space.scratch_bytes()), spaceOffset_(threads * scratchBytes_),
        arena_(spaceOffset_ + space.state_bytes() + space.transient_bytes(), processes) {}

  uint64_t size() const { return arena_.bytes().size(); }
  /// The scratch of thread 0.
  std::byte* scratch() const { return at(0); }
  uint64_t scratchBytes() const { return scratchBytes_; }
  std::byte* address(const format::Buffer& buffer) const {
    return at(spaceOffset_ + buffer.offset());
  }

private:
  std::byte* at(uint64_t offset) const {
    return std::as_writable_bytes(arena_.bytes()).data() + offset;
  }

  uint64_t scratchBytes_;
  uint64_t spaceOffset_;
  Arena arena_;
};

} // namespace ingot::cpu
