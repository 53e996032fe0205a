#pragma once

#include "runtime/ranks/mpi.h"

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace ingot {

/// Messages in flight, of any size. Those of one channel between two ranks match in order. It
/// allocates only to hold more messages than ever before.
class Traffic {
public:
  enum class Channel : uint8_t { host = 1, commands, stages };

  explicit Traffic(Channel channel) : tag_(static_cast<int>(channel)) {}
  Traffic(const Traffic&) = delete;
  Traffic& operator=(const Traffic&) = delete;

  void send(std::span<const std::byte> bytes, int peer);
  void receive(std::span<std::byte> bytes, int peer);

  /// Lets MPI work, and returns whether all messages have ended.
  bool poll();
  /// Fails the job if no message ends for this long, or if the rank that it waits for has exited.
  void wait(double timeoutSeconds);

private:
  struct Message {
    mpi::Request request;
    int peer;
  };

  [[noreturn]] void fail(const std::string& message);

  int tag_;
  std::vector<Message> messages_;
  /// All before this one have ended.
  size_t oldest_ = 0;
};

} // namespace ingot
