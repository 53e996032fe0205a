// Serves the runtime's CPU device to a test, over the socket that is its standard input. It is
// built for AArch64 and runs under qemu-user; emulated_device.cpp is the other end.

#include "runtime/cpu/device.h"
#include "tests/aarch64/channel.h"

#include <unistd.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <iostream>
#include <string>

namespace ingot::test {
namespace {

class Server {
public:
  explicit Server(Channel channel)
      : channel_(channel), bytes_(channel.receiveList()),
        program_(*format::GetProgram(bytes_.data())),
        device_(cpu::openDevice(program_, channel.receive<int>(), world_)) {}

  void serve() {
    while (channel_.hasMore())
      answer(channel_.receive<Request>());
  }

private:
  void answer(Request request) {
    switch (request) {
    case Request::allocatedBytes:
      channel_.send(device_->allocatedBytes());
      break;
    case Request::upload:
      write(&Device::upload);
      break;
    case Request::download:
      download();
      break;
    case Request::fill:
      write(&Device::fill);
      break;
    case Request::prepare:
      prepare();
      break;
    case Request::run:
      run();
      break;
    }
  }

  void write(decltype(&Device::upload) method) {
    const auto buffer = channel_.receive<format::Buffer>();
    std::invoke(method, *device_, buffer, channel_.receiveList());
  }

  void download() {
    const auto buffer = channel_.receive<format::Buffer>();
    std::vector<std::byte> bytes(channel_.receive<size_t>());
    device_->download(buffer, bytes);
    channel_.sendList(bytes);
  }

  void prepare() {
    routines_.push_back(device_->prepare({.passes = channel_.receive<std::array<int, 2>>(),
                                          .last = channel_.receive<int>(),
                                          .rate = channel_.receive<std::optional<format::Buffer>>(),
                                          .reports = channel_.receiveList<format::Buffer>()}));
  }

  void run() {
    PreparedRoutine& routine = *routines_.at(channel_.receive<size_t>());
    const auto settings = channel_.receive<Settings>();
    std::deque<std::vector<std::byte>> inputs;
    std::vector<Batch> microBatches(channel_.receive<size_t>());
    for (Batch& batch : microBatches) {
      for (auto count = channel_.receive<size_t>(); count > 0; --count) {
        const std::vector<char> name = channel_.receiveList<char>();
        Feed& feed = batch.emplace_back(std::string(name.begin(), name.end()), std::span<float>());
        feed.dtype = channel_.receive<DType>();
        feed.bytes = inputs.emplace_back(channel_.receiveList());
      }
    }
    routine.stage(microBatches);
    routine.start(settings);

    std::vector<std::byte> reports(channel_.receive<size_t>());
    const std::optional<BadIndex> bad = routine.finish(reports);
    channel_.sendList(reports);
    channel_.send(bad);
    if (bad) {
      const auto checks = checksOf(program_);
      channel_.send<size_t>(std::ranges::find(checks, bad->check) - checks.begin());
    }
  }

  Channel channel_;
  std::vector<std::byte> bytes_;
  const format::Program& program_;
  World world_;
  std::unique_ptr<Device> device_;
  std::vector<std::unique_ptr<PreparedRoutine>> routines_;
};

} // namespace
} // namespace ingot::test

int main() try {
  ingot::test::Server(ingot::test::Channel(STDIN_FILENO)).serve();
} catch (const std::exception& error) {
  std::cerr << "aarch64-runner: " << error.what() << '\n';
  return 1;
}
