#pragma once

#include "runtime/cpu/collectives.h"
#include "runtime/cpu/launches.h"
#include "runtime/cpu/mail.h"
#include "runtime/cpu/memory.h"

#include <cstddef>
#include <vector>

namespace ingot::cpu {

/// An entry's commands. A collective starts where it stands in the list, and moves on between the
/// launches that follow until one of them needs it. Only the calling thread talks to other ranks.
class CommandList {
public:
  CommandList(const format::Entry& entry, const Kernels& kernels, const Memory& memory,
              StageSlot slot, ThreadPool& pool, CollectiveStream& stream);

  /// Allocates nothing once warm, unless it fills `timelines`, which may be null.
  /// `mail` moves on between the launches too.
  void run(Mail& mail, Timelines* timelines);

private:
  /// A place where the two streams meet: before a launch, or after the last.
  struct Junction {
    size_t launch;
    /// How many of the entry's exchanges have been started by then, and how many must have ended.
    size_t started;
    size_t needed;
  };

  Launches launches_;
  CollectiveStream& stream_;
  std::vector<Exchange> exchanges_;
  /// The command of each exchange.
  std::vector<const format::Command*> collectives_;
  std::vector<Junction> junctions_;
};

} // namespace ingot::cpu
