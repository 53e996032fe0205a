// Stands between a test's Trainer and the runtime's CPU device, by the linker's `--wrap`. Under
// INGOT_TEST_DEVICE=aarch64 that device is in runner.cpp: the loader, the arena, the threads and
// the kernels are all AArch64's.

#include "runtime/cpu/device.h"
#include "tests/aarch64/channel.h"
#include "tests/support/device.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

namespace ingot::test {
namespace {

/// The runner's process.
class Runner {
public:
  Runner() {
    std::array<int, 2> ends = {};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      throw Error("cannot make a socket pair");
    // The loader asks for no more than NEON, so the code must run on the oldest AArch64 CPU.
    std::array<std::string, 6> words = {
        "qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu", INGOT_AARCH64_RUNNER};
    std::array<char*, words.size() + 1> arguments = {};
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    const int failure =
        posix_spawnp(&process_, arguments[0], &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    socket_ = ends[0];
    if (failure != 0) {
      close(socket_);
      throw Error("cannot start qemu-aarch64; `scripts/test --long aarch64` installs it");
    }
  }
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner() {
    close(socket_);
    waitpid(process_, nullptr, 0);
  }

  Channel channel() const { return Channel(socket_); }

private:
  pid_t process_ = 0;
  int socket_ = -1;
};

class EmulatedRoutine final : public PreparedRoutine {
public:
  EmulatedRoutine(Channel channel, const format::Program& program, size_t number)
      : channel_(channel), program_(program), number_(number) {}

  void stage(std::span<const Batch> microBatches) override { staged_ = microBatches; }

  void start(const Settings& settings) override {
    channel_.send(Request::run);
    channel_.send(number_);
    channel_.send(settings);
    channel_.send(staged_.size());
    for (const Batch& batch : staged_) {
      channel_.send(batch.size());
      for (const Feed& feed : batch) {
        channel_.sendList(feed.name);
        channel_.send(feed.dtype);
        channel_.sendList(feed.bytes);
      }
    }
  }

  std::optional<BadIndex> finish(std::span<std::byte> reports) override {
    channel_.send(reports.size());
    std::ranges::copy(channel_.receiveList(), reports.begin());
    auto bad = channel_.receive<std::optional<BadIndex>>();
    if (bad)
      bad->check = checksOf(program_).at(channel_.receive<size_t>());
    return bad;
  }

private:
  Channel channel_;
  const format::Program& program_;
  size_t number_;
  std::span<const Batch> staged_;
};

class EmulatedDevice final : public Device {
public:
  EmulatedDevice(const format::Program& program, int threads) : program_(program) {
    // A table does not know where its buffer ends.
    format::ProgramT contents;
    program.UnPackTo(&contents);
    flatbuffers::FlatBufferBuilder copy;
    copy.Finish(format::Program::Pack(copy, &contents));
    channel_.sendList(std::span(copy.GetBufferPointer(), copy.GetSize()));
    channel_.send(threads);
  }

  uint64_t allocatedBytes() const override {
    channel_.send(Request::allocatedBytes);
    return channel_.receive<uint64_t>();
  }

  void upload(const format::Buffer& buffer, std::span<const std::byte> bytes) override {
    ask(Request::upload, buffer);
    channel_.sendList(bytes);
  }

  void download(const format::Buffer& buffer, std::span<std::byte> bytes) override {
    ask(Request::download, buffer);
    channel_.send(bytes.size());
    std::ranges::copy(channel_.receiveList(), bytes.begin());
  }

  void fill(const format::Buffer& buffer, std::span<const std::byte> element) override {
    ask(Request::fill, buffer);
    channel_.sendList(element);
  }

  std::unique_ptr<PreparedRoutine> prepare(const Routine& routine) override {
    ask(Request::prepare, routine.passes);
    channel_.send(routine.last);
    channel_.send(routine.rate);
    channel_.sendList(routine.reports);
    return std::make_unique<EmulatedRoutine>(channel_, program_, routines_++);
  }

  void record(Recorder* recorder) override {
    if (recorder)
      throw Error("the AArch64 runner cannot profile");
  }

private:
  template <class First> void ask(Request request, const First& argument) const {
    channel_.send(request);
    channel_.send(argument);
  }

  const format::Program& program_;
  Runner runner_;
  Channel channel_ = runner_.channel();
  size_t routines_ = 0;
};

} // namespace

using OpenDevice = decltype(cpu::openDevice);
OpenDevice openOwnDevice asm("__real_" INGOT_OPEN_DEVICE);
OpenDevice openTestDevice asm("__wrap_" INGOT_OPEN_DEVICE);

std::unique_ptr<Device> openTestDevice(const format::Program& program, int threads,
                                       const World& world) {
  if (isOnAArch64())
    return std::make_unique<EmulatedDevice>(program, threads);
  return openOwnDevice(program, threads, world);
}

} // namespace ingot::test
