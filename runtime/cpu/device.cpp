#include "runtime/cpu/device.h"

#include "runtime/cpu/arena.h"
#include "runtime/cpu/library.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/program/reader.h"

#include <algorithm>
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
class CommandList final : public PreparedEntry, private Job {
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

  void run() override { pool_.run(*this); }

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

class CpuDevice final : public Device {
public:
  CpuDevice(const format::Program& program, int threads)
      : kernels_(program), memory_(*program.spaces()->Get(0), threads), pool_(threads) {}

  uint64_t allocatedBytes() const override { return memory_.size(); }

  void upload(const format::Buffer& buffer, std::span<const std::byte> bytes) override {
    std::ranges::copy(bytes, memory_.address(buffer));
  }

  void download(const format::Buffer& buffer, std::span<std::byte> bytes) const override {
    std::copy_n(memory_.address(buffer), bytes.size(), bytes.data());
  }

  void fill(const format::Buffer& buffer, std::span<const std::byte> element) override {
    std::byte* next = memory_.address(buffer);
    for (uint64_t count = buffer.size() / element.size(); count > 0; --count)
      next = std::ranges::copy(element, next).out;
  }

  std::unique_ptr<PreparedEntry> prepare(const format::Entry& entry) override {
    return std::make_unique<CommandList>(entry, kernels_, memory_, pool_);
  }

private:
  Kernels kernels_;
  Memory memory_;
  ThreadPool pool_;
};

} // namespace

std::unique_ptr<Device> openDevice(const format::Program& program, int threads) {
  return std::make_unique<CpuDevice>(program, threads);
}

} // namespace ingot::cpu
