#pragma once

#include "runtime/cuda/context.h"
#include "runtime/program/schedule.h"

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

namespace ingot::cuda {

/// A program's one allocation on the GPU: cuBLASLt's workspace, the staging, attention's
/// workspace, then the memory space. All start on 256 bytes without padding, so it has exactly the
/// plan's size.
class Arena {
public:
  /// Throws an InputError if the GPU has too little memory.
  Arena(const Context& context, const format::Space& space);

  uint64_t size() const { return size_; }
  /// cuBLASLt's.
  CUdeviceptr workspace() const { return memory_; }
  uint64_t workspaceBytes() const { return workspaceBytes_; }
  /// For ordered sums.
  CUdeviceptr staging() const { return workspace() + workspaceBytes_; }
  CUdeviceptr address(const format::Buffer& buffer) const;

  /// While it lives, `address` gives the places of a command's buffers in one of its runs.
  class Run {
  public:
    Run(const Arena& arena, const format::Command& command, uint32_t number, StageSlot slot = {})
        : arena_(arena), command_(command), number_(number), slot_(slot) {
      arena.run_ = this;
    }
    Run(const Run&) = delete;
    Run& operator=(const Run&) = delete;
    ~Run() { arena_.run_ = nullptr; }

    int64_t displacementOf(const format::Buffer& buffer) const;

  private:
    const Arena& arena_;
    const format::Command& command_;
    uint32_t number_;
    StageSlot slot_;
  };

private:
  mutable const Run* run_ = nullptr;
  uint64_t workspaceBytes_;
  uint64_t stagingBytes_;
  uint64_t attentionBytes_;
  uint64_t size_;
  DriverHandle<CUdeviceptr> memory_;
};

/// Host memory that the GPU can read and write while the host does something else.
class PinnedMemory {
public:
  /// Throws an InputError if the host has too little; the message ends with `purpose`.
  explicit PinnedMemory(
      size_t bytes,
      std::string_view purpose = "the GPU's inputs; use fewer or smaller micro-batches",
      unsigned flags = 0);

  std::byte* at(size_t offset) const {
    void* start = memory_;
    return static_cast<std::byte*>(start) + offset;
  }

private:
  DriverHandle<void*> memory_;
};

/// Copies of any size from and to ordinary memory, in stream order. They go piece by piece through
/// two pinned buffers, so that the host works on one while the GPU works on the other.
class Transfers {
public:
  explicit Transfers(CUstream stream) : stream_(stream) {}

  void upload(CUdeviceptr to, std::span<const std::byte> bytes);
  void download(CUdeviceptr from, std::span<std::byte> bytes);

private:
  static constexpr size_t kPieceBytes = size_t{1} << 20U;

  struct Piece {
    PinnedMemory memory{kPieceBytes};
    /// Follows the latest copy that uses the memory.
    DriverHandle<CUevent> copied = createEvent(CU_EVENT_DISABLE_TIMING);
  };

  Piece& pieceAt(size_t offset) { return pieces_[offset / kPieceBytes % pieces_.size()]; }

  CUstream stream_;
  std::array<Piece, 2> pieces_;
};

} // namespace ingot::cuda
