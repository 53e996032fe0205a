#pragma once

#include "runtime/cpu/memory.h"
#include "runtime/program/schedule.h"
#include "runtime/ranks/traffic.h"
#include "runtime/ranks/world.h"

#include <cstddef>
#include <span>
#include <vector>

namespace ingot::cpu {

/// Messages that are in flight together, and this rank's own work on them.
struct Round {
  struct Message {
    std::span<std::byte> bytes;
    int peer;
  };
  /// `to` combines the operands in their order; a lone one is copied.
  struct Fold {
    std::span<std::byte> to;
    std::vector<const std::byte*> operands;
  };

  std::vector<Message> sends, receives;
  /// The folds to do while the messages travel, and those to do once they have arrived.
  std::vector<Fold> meanwhile, afterwards;
};

/// A collective as one rank sees it.
struct Exchange {
  format::Reducer reducer;
  format::Element element;
  std::vector<Round> rounds;
};

/// Runs exchanges in the order they were started. They move only within its calls, and allocate
/// nothing once warm.
///
/// Data goes straight from arena to arena. Only the operands of a reduction wait in a buffer of a
/// few MiB, and every member combines them in the order of their positions.
class CollectiveStream {
public:
  CollectiveStream(const Memory& memory, const World& world);

  Exchange prepare(const format::Collective& collective, StageSlot slot = {});

  /// The exchange must outlive its run.
  void start(const Exchange& exchange);
  /// Does what can be done without waiting, and returns whether all exchanges have ended.
  bool advance();
  /// Waits until no more than the `latest` few are unfinished.
  void waitForAllBut(size_t latest);
  size_t unfinished() const { return queue_.size() - head_; }

private:
  const Memory& memory_;
  const World& world_;
  std::vector<std::byte> staging_;
  Traffic traffic_{Traffic::Channel::commands};

  std::vector<const Exchange*> queue_;
  /// The running exchange, its round, and whether that round's messages are out.
  size_t head_ = 0;
  size_t round_ = 0;
  bool isPosted_ = false;
};

} // namespace ingot::cpu
