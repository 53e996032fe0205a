#include "runtime/cpu/float_mode.h"
#include "runtime/cpu/thread_pool.h"

#include <gtest/gtest.h>

#include <bit>
#include <cfenv>
#include <chrono>
#include <ctime>
#include <functional>
#include <numeric>
#include <utility>

namespace ingot::cpu {
namespace {

using namespace std::chrono_literals;
using Task = std::function<void(size_t launch, uint32_t task, int thread)>;

void run(ThreadPool& pool, const std::vector<uint32_t>& counts, const Task& task) {
  struct FunctionJob : Job {
    std::span<const uint32_t> taskCounts() const override { return counts; }
    void runTask(size_t launch, uint32_t index, int thread) noexcept override {
      task(launch, index, thread);
    }
    std::span<const uint32_t> counts;
    Task task;
  } job;
  job.counts = counts;
  job.task = task;
  pool.run(job);
}

/// Gives up after a while, so that a fault fails a test instead of hanging it.
bool waitUntil(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  while (!condition() && std::chrono::steady_clock::now() < deadline)
    std::this_thread::yield();
  return condition();
}

TEST(ThreadPool, RunsEachTaskOnceAndLaunchesInOrder) {
  const std::vector<uint32_t> counts = {5, 0, 1, 1, 2, 64, 3, 0, 17, 2, 2, 1};
  std::vector<uint32_t> before(counts.size());
  std::exclusive_scan(counts.begin(), counts.end(), before.begin(), 0U);
  const uint32_t total = before.back() + counts.back();

  for (const int threads : {1, 2, 3, 16}) {
    ThreadPool pool(threads);
    std::vector<std::atomic<bool>> busy(threads);
    std::vector<int> runs(total);
    std::atomic<int> faults = 0;
    for (int round = 1; round <= 300; ++round) {
      std::atomic<uint32_t> done = 0;
      run(pool, counts, [&](size_t launch, uint32_t task, int thread) {
        faults += busy[thread].exchange(true) || done < before[launch] ? 1 : 0;
        ++runs[before[launch] + task];
        if ((task + round) % 97 == 0)
          std::this_thread::yield();
        busy[thread] = false;
        ++done;
      });
      ASSERT_EQ(runs, std::vector(total, round)) << threads << " threads";
    }
    EXPECT_EQ(faults, 0) << threads << " threads";
  }
}

TEST(ThreadPool, RunsAJobWithoutLaunches) {
  ThreadPool pool(2);
  int tasks = 0;
  run(pool, {}, [&](size_t, uint32_t, int) { ++tasks; });
  EXPECT_EQ(tasks, 0);
}

TEST(ThreadPool, StealsFromTheFarEndOfAStalledThread) {
  ThreadPool pool(2);
  std::atomic<bool> stalled = false;
  std::atomic<int> done = 0;
  std::vector<uint32_t> order[2];
  run(pool, {8}, [&](size_t, uint32_t task, int thread) {
    order[thread].push_back(task);
    if (thread == 1)
      stalled = true;
    waitUntil([&] { return thread == 1 ? done == 7 : stalled.load(); });
    ++done;
  });
  EXPECT_EQ(order[0], (std::vector<uint32_t>{0, 1, 2, 3, 7, 6, 5}));
  EXPECT_EQ(order[1], (std::vector<uint32_t>{4}));
}

TEST(ThreadPool, SleepsBetweenJobsAndWakesForTheNext) {
  constexpr int kThreads = 3;
  ThreadPool pool(kThreads);
  for (int round = 0; round < 2; ++round) {
    const std::clock_t start = std::clock();
    std::this_thread::sleep_for(200ms);
    EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 20);

    std::atomic<int> arrived = 0;
    run(pool, {kThreads}, [&](size_t, uint32_t, int) {
      ++arrived;
      EXPECT_TRUE(waitUntil([&] { return arrived == kThreads; }));
    });
  }
}

TEST(ThreadPool, SleepsWhileAnotherThreadIsStalledAndWakesForTheNextLaunchAndTheEnd) {
  ThreadPool pool(2);
  for (const int stalled : {0, 1}) {
    std::atomic<int> arrived = 0;
    run(pool, {2, 2}, [&](size_t launch, uint32_t, int thread) {
      ++arrived;
      EXPECT_TRUE(
          waitUntil([&] { return std::cmp_greater_equal(arrived.load(), 2 * (launch + 1)); }));
      if (thread != stalled)
        return;
      const std::clock_t start = std::clock();
      std::this_thread::sleep_for(100ms);
      EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 40);
    });
  }
}

TEST(ThreadPool, TasksRoundToNearestWhateverTheCallerChose) {
  std::fesetround(FE_UPWARD);
  ThreadPool pool(2);
  std::atomic<int> arrived = 0;
  std::vector<int> modes(2, -1);
  run(pool, {2}, [&](size_t, uint32_t, int thread) {
    modes[thread] = std::fegetround();
    ++arrived;
    waitUntil([&] { return arrived == 2; });
  });
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(modes, std::vector(2, FE_TONEAREST));
}

/// Whether this thread's arithmetic flushes a subnormal result, and a subnormal operand.
std::pair<bool, bool> flushes() {
  const volatile float least = 0x1p-126F;
  const volatile float subnormal = 0x1p-127F;
  const volatile float halved = least / 2;
  const volatile float doubled = subnormal * 2;
  return {std::bit_cast<uint32_t>(float{halved}) == 0, doubled == 0};
}

TEST(ThreadPool, TasksFlushSubnormalsAndTheCallerKeepsItsMode) {
  ThreadPool pool(2);
  std::atomic<int> arrived = 0;
  std::vector<std::pair<bool, bool>> modes(2);
  run(pool, {2}, [&](size_t, uint32_t, int thread) {
    modes[thread] = flushes();
    ++arrived;
    waitUntil([&] { return arrived == 2; });
  });
  EXPECT_EQ(modes, std::vector(2, std::pair(true, true)));
  EXPECT_EQ(flushes(), std::pair(false, false));

  const KernelFloatMode flushing;
  run(pool, {2}, [](size_t, uint32_t, int) {});
  EXPECT_EQ(flushes(), std::pair(true, true));
}

} // namespace
} // namespace ingot::cpu
