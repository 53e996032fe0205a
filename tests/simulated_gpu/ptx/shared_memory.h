// A block's shared memory, which remembers who touched it in order to detect races.
#pragma once

#include "tests/simulated_gpu/ptx/kernel.h"

namespace ingot::sim {

enum class Access : uint8_t {
  read,
  write,
  /// The start of a `cp.async`: nothing may touch the bytes until `finishCopy`.
  copy
};

/// Two threads race if they touch the same byte, one of them writes, and no barrier or
/// `__syncwarp` lies between. That does not depend on the order in which the warps happen to run.
class SharedMemory {
public:
  /// A thread of the block, at a line of PTX.
  struct Accessor {
    uint32_t thread;
    uint32_t line;
  };

  /// Every access is a multiple of `granule` bytes, a power of two.
  SharedMemory(size_t bytes, uint32_t granule, uint32_t threads);

  std::byte* data() { return bytes_.data(); }

  void startBlock();
  void syncBlock() { barrierTime_ = ++now_; }
  void syncLanes(uint32_t warp, Mask lanes);

  /// Records an access, or else says which rule it breaks.
  std::optional<std::string> record(Access access, size_t offset, size_t bytes, Accessor accessor);
  void finishCopy(size_t offset, size_t bytes);

  /// A `wgmma` sees only what its writer has followed with a `fence.proxy.async`.
  void fence(uint32_t thread) { fenced_[thread] = ++now_; }
  bool isFenced(size_t offset, size_t bytes) const;

private:
  /// Advances at each synchronisation.
  using Time = uint32_t;

  struct Cell {
    Time written = 0;
    Accessor writer = {};
    bool inFlight = false;
    /// The reads that a write has yet to be ordered after: lanes of the warp of `reader`, and one
    /// thread of another warp.
    Time read = 0;
    Accessor reader = {};
    Mask readerLanes = 0;
    std::optional<Accessor> distantReader;
  };

  bool precedes(uint32_t earlier, Time time, uint32_t thread) const;
  std::optional<Accessor> unorderedReader(const Cell& cell, uint32_t thread) const;
  void addReader(Cell& cell, Accessor reader) const;

  std::vector<std::byte> bytes_;
  int granuleBits_;
  std::vector<Cell> cells_;
  /// For each thread, when it last met each lane of its warp at a `__syncwarp`.
  std::vector<std::array<Time, kWarpSize>> met_;
  /// By thread.
  std::vector<Time> fenced_;
  Time now_ = 0;
  Time blockStart_ = 0;
  Time barrierTime_ = 0;
};

} // namespace ingot::sim
