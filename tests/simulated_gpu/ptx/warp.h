// The state of 32 threads, and the loop that runs them.
#pragma once

#include "tests/simulated_gpu/fault.h"
#include "tests/simulated_gpu/ptx/grid.h"
#include "tests/simulated_gpu/ptx/lane_set.h"
#include "tests/simulated_gpu/ptx/shared_memory.h"

namespace ingot::sim {

/// What the warps of a block have in common. One serves all the blocks of a launch, in turn.
struct Block {
  const Kernel& kernel;
  const Launch& launch;
  DeviceMemory& global;
  Statistics& statistics;
  const Segments& sharedSegments;
  SharedMemory shared;
  Dim3 position;
  /// The threads that have brought a true predicate to the coming `bar.red`, and to the last one.
  uint32_t votes = 0;
  uint32_t lastVotes = 0;
};

/// A `cp.async` that has not been waited for.
struct PendingCopy {
  int lane;
  /// How many groups its thread had committed before it.
  uint32_t group;
  std::byte* to;
  uint32_t bytes;
  const std::byte* from;
  uint32_t sourceBytes;
};

/// A warp's part of a `wgmma` that has not been waited for.
struct PendingProduct {
  const Instruction* instruction;
  /// How many groups the warp had committed before it.
  uint32_t group;
  uint64_t lhsDescriptor, rhsDescriptor;
  /// As they were at its start.
  std::vector<uint16_t> lhs = {}, rhs = {};
  std::vector<Register> sums = {};
};

class Warp {
public:
  Warp(Block& owner, uint32_t index);

  /// Puts every thread at the start of the kernel, in the block's current position.
  void start();
  /// Runs until all threads have exited or reached a barrier.
  void run();
  /// Where the warp waits, or null if it has exited.
  const Instruction* barrier() const { return paths_.empty() ? nullptr : current_; }

  uint32_t index() const { return index_; }
  uint32_t thread(int lane) const { return index_ * kWarpSize + lane; }

  const Lanes& operator[](Register reg) const { return registers_[reg]; }
  Lanes& operator[](Register reg) { return registers_[reg]; }
  uint64_t wide(Register reg, int lane) const {
    return registers_[reg][lane] | (uint64_t{registers_[reg + 1][lane]} << 32);
  }
  /// The lanes in which a predicate holds.
  Mask where(Register predicate) const;
  void write(Register reg, const Lanes& values, Mask lanes);

  std::byte* local(int lane) { return &local_[lane * block.kernel.local.totalBytes()]; }

  /// Blames a thread at the current instruction.
  [[noreturn]] void fault(CUresult error, int lane, std::string_view message) const;

  Block& block;
  std::vector<PendingCopy> copies;
  Lanes committedGroups = {};
  std::vector<PendingProduct> products;
  uint32_t committedProducts = 0;

private:
  /// Lanes that are at the same instruction.
  struct Path {
    uint32_t position;
    Mask lanes;
    /// For other lanes to reach its barrier or collective.
    bool waiting = false;
  };

  bool follow(Path path);
  void park(Path path);
  Mask awaited(const Instruction& instruction, Mask lanes) const;
  void retire(Mask lanes);

  uint32_t index_;
  std::vector<Lanes> registers_;
  std::vector<std::byte> local_;
  /// The last warp of a block may be partial.
  Mask launched_;
  Mask alive_ = 0;
  std::vector<Path> paths_;
  const Instruction* current_ = nullptr;
};

} // namespace ingot::sim
