#pragma once

#include "runtime/cpu/launches.h"
#include "runtime/cuda/host_thread.h"

#include <map>
#include <memory>

namespace ingot::cuda {

/// The host's part of a program that offloads: its second memory space, pinned, and the CPU's
/// kernels, which run in stream order. It must outlive all work that it has put on a stream.
class HostSpace {
public:
  /// `processes` is how many processes on this machine each allocate this much. Throws an
  /// InputError if the host has too little memory, or cannot run the kernels.
  HostSpace(const format::Program& program, int threads, int processes, bool hasCollectives);

  std::byte* address(const format::Buffer& buffer) const { return space_ + buffer.offset(); }

  void enqueue(const format::Copy& copy, const Arena& arena, CUstream stream) const;
  /// All launches must go to one stream, since they share the threads.
  void enqueue(const format::Launch& launch, CUstream stream) const;

private:
  /// What the driver hands back to `run`.
  struct Node {
    cpu::Launches* launches;
    size_t index;
    HostThread::Work work = {};
  };

  static void run(void* node) noexcept;

  cpu::Kernels kernels_;
  /// Each thread's scratch, and then the space.
  PinnedMemory memory_;
  std::byte* space_;
  cpu::ThreadPool pool_;
  cpu::Launches launches_;
  std::map<const format::Launch*, Node> nodes_;
  /// Null without collectives, when the launches may as well run on the driver's thread.
  std::unique_ptr<HostThread> thread_;
};

} // namespace ingot::cuda
