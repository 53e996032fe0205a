// A step is hundreds of launches of 10 to 500 microseconds. OpenMP and pthreadpool end each one
// with a barrier that every thread must reach, so a thread that has lost its core, to another
// process or to one thread too many, stalls all the others at every launch. Here a launch ends when
// its tasks are done, and whichever thread finishes the last one deals the next launch.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <thread>
#include <vector>

namespace ingot::cpu {

/// Launches that run one after another, each made of independent tasks.
class Job {
public:
  virtual ~Job() = default;

  /// How many tasks each launch has.
  virtual std::span<const uint32_t> taskCounts() const = 0;
  /// No two tasks run at once with the same `thread`.
  virtual void runTask(size_t launch, uint32_t task, int thread) noexcept = 0;
};

class ThreadPool {
public:
  /// The caller of `run` is thread 0, so this starts one thread fewer.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  size_t threads() const { return shares_.size(); }
  /// Returns when the last launch is done. Tasks run in `KernelFloatMode` on every thread, and the
  /// caller gets its own mode back. Allocates nothing.
  void run(Job& job);

private:
  /// Two cache lines, because CPUs fetch them in pairs.
  static constexpr size_t kApart = 128;

  /// The tasks of the current launch that are left of one thread's share. Shares are contiguous
  /// and taken in ascending order, so a thread tends to read what it wrote in the launch before.
  class alignas(kApart) Share {
  public:
    void assign(uint32_t begin, uint32_t end);
    /// The owner takes the first task. Others take the last, which it would reach latest.
    std::optional<uint32_t> take(bool first);

  private:
    struct alignas(uint64_t) Range {
      uint32_t begin;
      uint32_t end;
    };
    std::atomic<Range> range_ = Range{};
  };

  void serve(int thread);
  void work(int thread);
  void finish(uint32_t tasks, int thread);
  void start(size_t launch, int thread);
  void deal(uint32_t tasks);
  void announce();
  void awaitNews(uint32_t seen, std::atomic<int>& sleepers);
  void stop();

  std::vector<Share> shares_;
  /// There are more threads than cores.
  bool isCrowded_;
  std::vector<std::thread> workers_;

  // Only a thread that holds an unfinished task may read these two. The launch cannot end
  // meanwhile, so a thread that comes late needs to know nothing of the launches it missed.
  alignas(kApart) Job* job_ = nullptr;
  size_t launch_ = 0;
  /// Changes whenever an idle thread has reason to look around. Sleepers wait on it.
  std::atomic<uint32_t> news_ = 0;
  std::atomic<int> workersSleeping_ = 0;
  std::atomic<int> callerSleeps_ = 0;
  std::atomic<bool> running_ = false;
  std::atomic<bool> stopping_ = false;

  alignas(kApart) std::atomic<uint32_t> unfinished_ = 0;
};

} // namespace ingot::cpu
