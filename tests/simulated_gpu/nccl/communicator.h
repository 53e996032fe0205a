#pragma once

#include "tests/simulated_gpu/nccl/messages.h"

#include <atomic>
#include <optional>
#include <string>
#include <vector>

namespace ingot::sim::nccl {

/// One rank's end of a group of processes, which meet in shared memory of the given name. Every
/// operation gives each rank all ranks' send buffers, piece by piece, and nothing here ever blocks.
class Communicator {
public:
  Communicator(std::string name, int ranks, int rank);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  int ranks() const { return ranks_; }
  int rank() const { return rank_; }
  /// Whether all ranks have joined. Throws a Refusal if two of them have one GPU.
  bool isComplete() const;

  /// Goes on with the operation as far as the other ranks allow, and returns whether it has ended.
  /// Throws a Refusal if theirs is another.
  bool advance(const Operation& operation);
  /// The same for a group's sends and receives.
  bool advance(const std::vector<Message>& group);

private:
  struct Slot;

  size_t sharedBytes() const;
  bool allHaveReached(std::atomic<uint64_t> Slot::* counter, uint64_t round) const;

  std::string name_;
  int ranks_;
  int rank_;
  /// By rank. The channels follow them.
  Slot* slots_ = nullptr;

  /// The pieces that all ranks have exchanged so far, in all operations.
  uint64_t rounds_ = 0;
  /// Of the running operation: all send buffers, and how much of each has come.
  std::vector<std::byte> sent_;
  size_t arrived_ = 0;
  std::optional<Messages> messages_;
};

} // namespace ingot::sim::nccl
