#include "runtime/cpu/device.h"

#include "runtime/cpu/arena.h"
#include "runtime/cpu/library.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/feeds.h"
#include "runtime/program/reader.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <utility>
#include <vector>

namespace ingot::cpu {

namespace {

/// A program's kernels, by their index.
class Kernels {
public:
  explicit Kernels(const format::Program& program) {
    for (const format::Module* module : items(program.modules()))
      libraries_.emplace_back(*module);
    for (const format::Kernel* kernel : items(program.kernels()))
      kernels_.push_back(libraries_[kernel->module_()].kernel(std::string(text(kernel->name()))));
  }

  Kernel operator[](size_t index) const { return kernels_[index]; }

private:
  std::vector<Library> libraries_;
  std::vector<Kernel> kernels_;
};

/// The arena holds each thread's scratch, then the memory space. Scratch comes in whole cache
/// lines, so nothing needs padding and the arena has exactly the plan's size.
class Memory {
public:
  Memory(const format::Space& space, int threads)
      : scratchBytes_(space.scratch_bytes()), spaceOffset_(threads * scratchBytes_),
        arena_(spaceOffset_ + space.state_bytes() + space.transient_bytes()) {}

  uint64_t size() const { return arena_.bytes().size(); }
  std::byte* scratch(int thread) const { return at(thread * scratchBytes_); }
  std::byte* address(const format::Buffer& buffer) const {
    return at(spaceOffset_ + buffer.offset());
  }

private:
  std::byte* at(uint64_t offset) const {
    return std::as_writable_bytes(arena_.bytes()).data() + offset;
  }

  uint64_t scratchBytes_;
  uint64_t spaceOffset_;
  Arena arena_;
};

/// The tasks of a launch are those of its calls, one call after another.
class CommandList final : private Job {
public:
  CommandList(const format::Entry& entry, const Kernels& kernels, const Memory& memory,
              ThreadPool& pool)
      : memory_(memory), pool_(pool) {
    for (const format::Command* command : items(entry.commands())) {
      std::vector<Call>& calls = launches_.emplace_back();
      uint32_t tasks = 0;
      for (const format::Call* call : items(command->action_as_Launch()->calls())) {
        calls.push_back({.kernel = kernels[call->kernel()], .firstTask = tasks});
        for (const format::Buffer* argument : items(call->arguments()))
          calls.back().arguments.push_back(memory.address(*argument));
        tasks += call->tasks();
      }
      taskCounts_.push_back(tasks);
    }
  }

  void run() { pool_.run(*this); }

private:
  struct Call {
    Kernel kernel;
    uint32_t firstTask;
    std::vector<void*> arguments;
  };

  std::span<const uint32_t> taskCounts() const override { return taskCounts_; }

  void runTask(size_t launch, uint32_t task, int thread) noexcept override {
    const Call& call =
        *(std::ranges::upper_bound(launches_[launch], task, {}, &Call::firstTask) - 1);
    call.kernel(call.arguments.data(), task - call.firstTask, memory_.scratch(thread));
  }

  const Memory& memory_;
  ThreadPool& pool_;
  std::vector<std::vector<Call>> launches_;
  std::vector<uint32_t> taskCounts_;
};

/// Runs the whole routine in `start`, straight from the caller's inputs, and stops at a bad index.
class DirectRoutine final : public PreparedRoutine {
public:
  DirectRoutine(Routine routine, const format::Program& program, const Memory& memory,
                std::deque<CommandList>& entries)
      : routine_(std::move(routine)), program_(program), memory_(memory), entries_(entries) {}

  void stage(std::span<const Batch> microBatches) override { staged_ = microBatches; }

  void start(const Settings& settings) override {
    const auto microBatches = static_cast<int32_t>(staged_.size());
    write(controlBuffer(program_, program_.micro_batches()),
          settings.microBatchesOfStep(microBatches));
    for (const int entry : routine_.passes) {
      for (int32_t microBatch = 0; microBatch < microBatches && !badIndex_; ++microBatch)
        run(entry, staged_[microBatch], settings, settings.firstMicroBatch + microBatch);
    }
    if (badIndex_)
      return;
    if (routine_.rate)
      write(&*routine_.rate, settings.rate);
    run(routine_.last, staged_.back(), settings, 0);
  }

  std::optional<BadIndex> finish(std::span<std::byte> reports) override {
    auto next = reports.begin();
    for (const format::Buffer& report : routine_.reports)
      next = std::copy_n(memory_.address(report), report.size(), next);
    return std::exchange(badIndex_, std::nullopt);
  }

private:
  template <class Value> void write(const format::Buffer* buffer, const Value& value) const {
    if (buffer)
      std::memcpy(memory_.address(*buffer), &value, sizeof value);
  }

  int32_t read(const format::Buffer& buffer) const {
    int32_t value = 0;
    std::memcpy(&value, memory_.address(buffer), sizeof value);
    return value;
  }

  void run(int index, const Batch& batch, const Settings& settings, int32_t microBatch) {
    if (index < 0)
      return;
    const format::Entry& entry = *program_.entries()->Get(index);
    write(controlBuffer(program_, program_.random_stream()), settings.randomStream(microBatch));
    write(controlBuffer(program_, program_.micro_batch()), microBatch);
    for (const format::Tensor* input : items(entry.inputs()))
      copyFeed(*findFeed(batch, text(input->name())), memory_.address(*input->buffer()));
    entries_[index].run();
    for (const format::IndexCheck* check : items(entry.checks())) {
      if (const int32_t position = read(*check->position()); position != BadIndex::kNowhere) {
        badIndex_ = {check, position, read(*check->value()), microBatch,
                     settings.microBatchesOfStep(static_cast<int32_t>(staged_.size()))};
        return;
      }
    }
  }

  Routine routine_;
  const format::Program& program_;
  const Memory& memory_;
  std::deque<CommandList>& entries_;
  std::span<const Batch> staged_;
  std::optional<BadIndex> badIndex_;
};

class CpuDevice final : public Device {
public:
  CpuDevice(const format::Program& program, int threads)
      : program_(program), kernels_(program), memory_(*program.spaces()->Get(0), threads),
        pool_(threads) {
    for (const format::Entry* entry : items(program.entries()))
      entries_.emplace_back(*entry, kernels_, memory_, pool_);
  }

  uint64_t allocatedBytes() const override { return memory_.size(); }

  void upload(const format::Buffer& buffer, std::span<const std::byte> bytes) override {
    std::ranges::copy(bytes, memory_.address(buffer));
  }

  void download(const format::Buffer& buffer, std::span<std::byte> bytes) override {
    std::copy_n(memory_.address(buffer), bytes.size(), bytes.data());
  }

  void fill(const format::Buffer& buffer, std::span<const std::byte> element) override {
    std::byte* next = memory_.address(buffer);
    for (uint64_t count = buffer.size() / element.size(); count > 0; --count)
      next = std::ranges::copy(element, next).out;
  }

  std::unique_ptr<PreparedRoutine> prepare(const Routine& routine) override {
    return std::make_unique<DirectRoutine>(routine, program_, memory_, entries_);
  }

private:
  const format::Program& program_;
  Kernels kernels_;
  Memory memory_;
  ThreadPool pool_;
  std::deque<CommandList> entries_;
};

} // namespace

std::unique_ptr<Device> openDevice(const format::Program& program, int threads) {
  return std::make_unique<CpuDevice>(program, threads);
}

} // namespace ingot::cpu
