#include "runtime/cpu/thread_pool.h"

#include "runtime/cpu/float_mode.h"

#include <ingot/error.h>
#include <ingot/machine.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <climits>
#include <string>
#include <system_error>

namespace ingot::cpu {

namespace {

using Clock = std::chrono::steady_clock;

/// The spins between two looks at the clock: some microseconds.
constexpr int kSpins = 256;
/// After this long, the thread that others wait for has probably lost its core. They then sleep,
/// and the system moves it to one of theirs; it would not if they only yielded.
constexpr std::chrono::microseconds kPatience(200);
/// A worker offers its core to other processes this often, between two launches. That costs nothing
/// if none wants it, and else the worker does not lose it in a task, for which all would wait.
constexpr std::chrono::microseconds kBetweenOffers(1000);
/// Long enough for the host's work between two steps, so that a training loop wakes nobody.
constexpr std::chrono::microseconds kAwakeBetweenJobs(500);

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

void futex(std::atomic<uint32_t>& word, int operation, uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

} // namespace

void ThreadPool::Share::assign(uint32_t begin, uint32_t end) {
  range_.store({begin, end}, std::memory_order_release);
}

std::optional<uint32_t> ThreadPool::Share::take(bool first) {
  Range range = range_.load(std::memory_order_relaxed);
  while (range.begin != range.end) {
    const Range rest =
        first ? Range{range.begin + 1, range.end} : Range{range.begin, range.end - 1};
    if (range_.compare_exchange_weak(range, rest, std::memory_order_acquire,
                                     std::memory_order_relaxed))
      return first ? range.begin : rest.end;
  }
  return std::nullopt;
}

ThreadPool::ThreadPool(int threads) : shares_(threads), isCrowded_(threads > availableCores()) {
  workers_.reserve(threads - 1);
  try {
    for (int thread = 1; thread < threads; ++thread)
      workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error& error) {
    stop();
    throw Error("cannot start " + std::to_string(threads) + " threads: " + error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  announce();
  for (std::thread& worker : workers_)
    worker.join();
}

void ThreadPool::run(Job& job) {
  const KernelFloatMode mode;
  job_ = &job;
  running_ = true;
  start(0, 0);
  while (true) {
    const uint32_t seen = news_;
    if (!running_)
      return;
    work(0);
    awaitNews(seen, callerSleeps_);
  }
}

void ThreadPool::serve(int thread) {
  const KernelFloatMode mode;
  Clock::time_point offered = Clock::now();
  while (true) {
    const uint32_t seen = news_;
    if (stopping_)
      return;
    work(thread);
    if (Clock::now() - offered > kBetweenOffers) {
      std::this_thread::yield();
      offered = Clock::now();
    }
    awaitNews(seen, workersSleeping_);
  }
}

/// Runs the thread's own share, then others', until there is news or nothing left to take.
void ThreadPool::work(int thread) {
  const uint32_t seen = news_;
  uint32_t done = 0;
  for (; const auto task = shares_[thread].take(/*first=*/true); ++done)
    job_->runTask(launch_, *task, thread);
  if (done > 0)
    finish(done, thread);

  // News means a new launch, in which the thread's own share comes first.
  for (size_t distance = 1; distance < shares_.size() && news_ == seen;) {
    if (const auto task = shares_[(thread + distance) % shares_.size()].take(/*first=*/false)) {
      job_->runTask(launch_, *task, thread);
      finish(1, thread);
    } else {
      ++distance;
    }
  }
}

void ThreadPool::finish(uint32_t tasks, int thread) {
  if (unfinished_.fetch_sub(tasks, std::memory_order_acq_rel) == tasks)
    start(launch_ + 1, thread);
}

void ThreadPool::start(size_t launch, int thread) {
  const std::span<const uint32_t> counts = job_->taskCounts();
  // A lone task is done sooner than it is handed over.
  for (; launch < counts.size() && counts[launch] <= 1; ++launch) {
    if (counts[launch] == 1)
      job_->runTask(launch, 0, thread);
  }
  if (launch == counts.size()) {
    running_ = false;
    // Only the caller of `run` waits for this.
    ++news_;
    if (callerSleeps_ > 0)
      futex(news_, FUTEX_WAKE_PRIVATE, INT_MAX);
    return;
  }
  launch_ = launch;
  deal(counts[launch]);
  announce();
}

void ThreadPool::deal(uint32_t tasks) {
  unfinished_.store(tasks, std::memory_order_relaxed);
  uint32_t begin = 0;
  for (size_t thread = 0; thread < shares_.size(); ++thread) {
    const auto end = static_cast<uint32_t>(tasks * (thread + 1) / shares_.size());
    // Once the last task is out, the launch may end and the next be dealt at any moment, and an
    // empty share stored late would wipe out its tasks. The shares are empty already.
    if (begin != end)
      shares_[thread].assign(begin, end);
    begin = end;
  }
}

void ThreadPool::announce() {
  ++news_;
  if (workersSleeping_ > 0 || callerSleeps_ > 0)
    futex(news_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void ThreadPool::awaitNews(uint32_t seen, std::atomic<int>& sleepers) {
  auto spin = [&] {
    for (int i = 0; i < kSpins && news_ == seen; ++i)
      relax();
  };
  spin();
  if (news_ != seen)
    return;
  const Clock::time_point start = Clock::now();
  while (news_ == seen) {
    if (Clock::now() - start > (running_ ? kPatience : kAwakeBetweenJobs)) {
      ++sleepers;
      futex(news_, FUTEX_WAIT_PRIVATE, seen);
      --sleepers;
    } else if (isCrowded_ || !running_) {
      std::this_thread::yield();
    } else {
      spin();
    }
  }
}

} // namespace ingot::cpu
