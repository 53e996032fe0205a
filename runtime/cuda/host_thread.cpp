#include "runtime/cuda/host_thread.h"

#include <atomic>

namespace ingot::cuda {

HostThread::HostThread() : thread_([this](const std::stop_token& stop) { serve(stop); }) {
  driver().memHostGetDevicePointer(&doneOnDevice_, done_.at(0), 0);
}

// The wait depends on no work of the GPU's but the host function before it, so it cannot deadlock.
void HostThread::enqueue(const Work& work, CUstream stream) const {
  driver().launchHostFunc(stream, handOver, const_cast<Work*>(&work));
  driver().streamWaitValue32(stream, doneOnDevice_, 1, CU_STREAM_WAIT_VALUE_EQ);
}

void HostThread::setDone(uint32_t isDone) const {
  std::atomic_ref(*reinterpret_cast<uint32_t*>(done_.at(0))).store(isDone);
}

void HostThread::handOver(void* work) noexcept {
  const auto* next = static_cast<const Work*>(work);
  HostThread& self = *next->thread;
  self.setDone(0);
  const std::scoped_lock lock(self.mutex_);
  self.next_ = next;
  self.posted_.notify_one();
}

void HostThread::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (posted_.wait(lock, stop, [this] { return next_ != nullptr; })) {
    const Work& work = *std::exchange(next_, nullptr);
    work.function(work.data);
    setDone(1);
  }
}

} // namespace ingot::cuda
