#pragma once

#include "runtime/cpu/library.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/cpu/timelines.h"
#include "runtime/format/format.h"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

namespace ingot::cpu {

/// A program's kernels for the CPU, by their index among all.
class Kernels {
public:
  explicit Kernels(const format::Program& program);

  Kernel operator[](size_t index) const { return kernels_[index]; }

private:
  std::map<const format::Module*, Library> libraries_;
  std::vector<Kernel> kernels_;
};

/// Launches that are ready to run. Each thread's share of one has the same part of each of its
/// calls, which is what that thread wrote if the operand came from a launch of its own.
class Launches final : private Job {
public:
  using Addresses = std::function<void*(const format::Buffer&)>;

  /// Thread t's scratch starts `t scratchBytes` after `scratch`.
  Launches(ThreadPool& pool, std::byte* scratch, uint64_t scratchBytes)
      : pool_(pool), scratch_(scratch), scratchBytes_(scratchBytes) {}

  /// The command must be a launch, and have been added `run` times before.
  void add(const format::Command& command, const Kernels& kernels, const Addresses& addressOf,
           uint32_t run = 0);
  size_t size() const { return turns_.size(); }

  /// Runs the launches [first, end), in order. Allocates nothing, unless it fills `timelines`.
  void run(size_t first, size_t end, Timelines* timelines = nullptr);

private:
  struct Call {
    Kernel kernel;
    std::vector<void*> arguments;
    /// The positions of the arguments that move from run to run.
    std::vector<std::pair<size_t, const format::Window*>> moving;
  };
  /// The launch's tasks from `first` on are the call's from `firstOfCall` on.
  struct Stretch {
    uint32_t first, call, firstOfCall;
  };
  struct Launch {
    const format::Command* command;
    std::vector<Call> calls;
    std::vector<Stretch> stretches;
    uint32_t tasks = 0;
  };
  /// One run of a launch.
  struct Turn {
    uint32_t launch;
    uint32_t run;
  };

  void prepare(const format::Command& command, const Kernels& kernels, const Addresses& addressOf);
  void* const* argumentsOf(const Call& call, uint32_t run, int thread);

  std::span<const uint32_t> taskCounts() const override {
    return std::span(taskCounts_).subspan(first_, end_ - first_);
  }
  void runTask(size_t launch, uint32_t task, int thread) noexcept override;

  ThreadPool& pool_;
  std::byte* scratch_;
  uint64_t scratchBytes_;
  std::vector<Launch> launches_;
  std::map<const format::Command*, uint32_t> positions_;
  std::vector<Turn> turns_;
  /// Each thread has an equal part, for the arguments of a call that has moving ones.
  std::vector<void*> moved_;
  std::vector<uint32_t> taskCounts_;
  /// The launches that are running.
  size_t first_ = 0;
  size_t end_ = 0;
  Timelines* timelines_ = nullptr;
};

} // namespace ingot::cpu
