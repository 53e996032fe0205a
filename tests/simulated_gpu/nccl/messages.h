#pragma once

#include "tests/simulated_gpu/nccl/operation.h"

#include <array>
#include <atomic>
#include <vector>

namespace ingot::sim::nccl {

/// A send or a receive.
struct Message {
  CUdeviceptr address;
  size_t bytes;
  int peer;
  bool isSend;
};

/// Throws a Refusal for a buffer outside device memory, and for a receive that overlaps another
/// message of its group.
void check(std::vector<Message> group);

/// The way from one rank to another, in shared memory that starts as zeros.
struct Channel {
  /// The pieces that the sender has put here, and those that the receiver has taken.
  std::atomic<uint64_t> posted;
  std::atomic<uint64_t> taken;
  /// Of the piece's message; and whether its group has yet to receive from the same peer.
  size_t bytes;
  bool alsoReceives;
  std::array<std::byte, size_t{1} << 16U> piece;
};

/// The messages of one group, which move together. Those between two ranks match in their order.
/// Nothing is buffered: a send ends only when its receive has.
class Messages {
public:
  /// The channel from rank a to rank b is at a `ranks` + b.
  Messages(const std::vector<Message>& group, Channel* channels, int ranks, int rank);

  /// Goes on as far as the peers allow, and returns whether all have ended. Throws a Refusal if a
  /// send and its receive differ in length, or if two ranks wait for each other's receive.
  bool advance();

private:
  /// One peer's sends or receives.
  struct Queue {
    bool isDone() const { return next == messages.size(); }
    /// The part of the first message that travels next.
    std::span<std::byte> piece() const;
    void skipPiece();

    Channel* channel = nullptr;
    std::vector<Message> messages;
    size_t next = 0;
    size_t offset = 0;
    bool isPosted = false;
  };

  bool send(int peer);
  bool receive(int peer);

  int rank_;
  std::vector<Queue> sends_, receives_;
};

} // namespace ingot::sim::nccl
