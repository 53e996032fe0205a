#pragma once

#include "runtime/cuda/memory.h"

#include <condition_variable>
#include <mutex>
#include <thread>

namespace ingot::cuda {

/// Runs long work of the host's in stream order, on a thread of its own. The driver may run all
/// host functions on one thread, and in a graph NCCL starts its network transfers from such a
/// function. So ours only hands the work over, and the stream then waits for a word of pinned
/// memory.
class HostThread {
public:
  struct Work {
    void (*function)(void* data);
    void* data;
    HostThread* thread;
  };

  HostThread();

  /// All work must go to one stream, and outlive the graphs that hold it.
  void enqueue(const Work& work, CUstream stream) const;

private:
  static void handOver(void* work) noexcept;
  void serve(const std::stop_token& stop);
  void setDone(uint32_t isDone) const;

  PinnedMemory done_{sizeof(uint32_t), "a flag", CU_MEMHOSTALLOC_DEVICEMAP};
  CUdeviceptr doneOnDevice_ = 0;
  std::mutex mutex_;
  std::condition_variable_any posted_;
  const Work* next_ = nullptr;
  std::jthread thread_;
};

} // namespace ingot::cuda
