// A pipeline's schedule, as a table that holds for any number of micro-batches. The compiler plans
// memory by it, the loader verifies it, and the devices and the timeline follow it.
//
// Each task runs once for each micro-batch, at a *tick*. Ticks only give an order: a stage takes
// its tasks by rising tick, each as soon as it can. 1F1B on two stages has this order:
//
//   stage 0   F0      F1  B0  F2  B1      B2
//   stage 1       F0  B0  F1  B1  F2  B2
//
// Both ends of a message take part in it at its sender's tick. So all ranks meet their messages in
// one order, and none can wait for another in a circle.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ingot {

struct Timetable {
  struct Task {
    int stage = 0;
    /// The tasks of one chunk share a slot for each micro-batch, from the first to the last.
    int chunk = 0;
    /// Of micro-batch 0.
    int64_t tick = 0;
  };

  /// Goes from the end of one task to the start of another, for the same micro-batch.
  struct Message {
    int from = 0;
    int to = 0;
  };

  /// What a stage does next.
  struct Action {
    enum class Kind : uint8_t { run, send, receive };

    Kind kind;
    /// Of the task, or of the message.
    int index;
    int32_t microBatch;
    int64_t tick;
    /// For a run: the slot that holds what its chunk keeps of the micro-batch.
    int slot = 0;
  };

  /// Micro-batches enter `group` at a time, `step` ticks apart, and groups are `period` apart.
  int64_t tickOf(int task, int32_t microBatch) const {
    return tasks[task].tick + (microBatch / group * period) + (microBatch % group * step);
  }

  std::vector<Action> actionsOf(int stage, int32_t microBatches) const;
  /// The slots that a stage needs, however many micro-batches there are.
  int slotsOf(int stage) const;
  /// How many micro-batches' copies of a message may wait for their task. Micro-batch i's goes into
  /// the inbox i modulo that number.
  int inboxesOf(int message) const;
  /// Why the ranks could wait for each other for ever; empty if they cannot. The other methods need
  /// a table without such a fault.
  std::string fault() const;

  int stages = 1;
  int32_t group = 1;
  int64_t step = 1;
  int64_t period = 1;
  std::vector<Task> tasks;
  std::vector<Message> messages;
};

/// The room that a message of so many bytes takes in an outbox or an inbox.
constexpr uint64_t boxBytes(uint64_t bytes) { return (bytes + 255) / 256 * 256; }

/// The tasks of a chunk in a training step. Without `weights`, `backward` does their work too.
enum class Turn : uint8_t { forward, backward, weights };

/// The table of a training step, without messages. Chunk c is on the stage c % `stages`, and its
/// tasks follow those of the chunk before it, in the order of `Turn`. One chunk a stage gives 1F1B,
/// and more give the interleaved schedule. `splitsBackward` gives the zero-bubble schedule ZB-H1.
Timetable trainingTimetable(int stages, int chunksPerStage, bool splitsBackward);

} // namespace ingot
