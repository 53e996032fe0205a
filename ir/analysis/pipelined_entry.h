// An entry point of a pipeline as tasks and messages, which the memory plan makes room for and the
// program stores. Needs a schedule.
#pragma once

#include "ir/stages.h"
#include "runtime/base/timetable.h"

namespace ingot::ir {

struct PipelinedEntry {
  /// A turn in which a chunk has something to do.
  struct Task {
    Function function;
    int64_t turn;
  };

  struct Message {
    SmallVector<std::pair<SendOp, ReceiveOp>> tensors;
    /// From the start of the sender's boxes, and of the receiver's.
    int64_t outbox = 0, inbox = 0;
    int inboxes = 1;
  };

  /// By chunk.
  SmallVector<Function> functions;
  Timetable table;
  /// In the order of the table's. The tasks of a chunk follow each other.
  std::vector<Task> tasks;
  std::vector<Message> messages;
  /// By stage: the bytes of its outboxes and inboxes, and the number of its slots.
  SmallVector<int64_t> boxBytes, slots;
};

/// Whether a stage begins further micro-batches between the turns of one.
inline bool overlapsMicroBatches(Function function) {
  return phaseOf(function) == Phase::accumulate || phaseOf(function) == Phase::evaluate;
}

/// Gives nothing, after an error, if the ops of some entry point could deadlock.
std::optional<std::vector<PipelinedEntry>> pipelinedEntriesOf(mlir::ModuleOp module);

} // namespace ingot::ir
