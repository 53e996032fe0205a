// Reads the `Schedule` of a pipeline's entry point.
#pragma once

#include "runtime/base/timetable.h"
#include "runtime/program/reader.h"

#include <cstdint>
#include <functional>

namespace ingot {

/// The ranks that have the same place in their stages. A rank's position there is its stage.
inline format::RankGroup pipelineOf(const format::Program& program) {
  return {program.ranks() / program.stages(), program.stages()};
}
inline int stageOf(const format::Program& program, int rank) {
  return static_cast<int>(rank / pipelineOf(program).stride());
}
bool isOnStage(const format::State& state, int stage);
inline int firstStageOf(const format::State& state) {
  return items(state.stages()).size() == 0 ? 0 : static_cast<int>(state.stages()->Get(0));
}

Timetable timetableOf(const format::Program& program, const format::Schedule& schedule);

/// Visits the entries that hold an entry's commands: its tasks' on a stage, or else itself.
void forEachTask(const format::Program& program, const format::Entry& entry, int stage,
                 const std::function<void(const format::Entry&)>& visit);

/// The bytes of a message's tensors.
uint64_t bytesOf(const format::Message& message);
inline format::Buffer outboxOf(const format::Message& message) {
  return {0, message.outbox(), bytesOf(message)};
}
format::Buffer inboxOf(const format::Message& message, int32_t microBatch);

/// One of a stage's slots. Without `slots` it moves nothing.
struct StageSlot {
  /// How much further on a buffer is than its task says.
  uint64_t displacementOf(const format::Buffer& buffer) const;
  format::Buffer operator()(const format::Buffer& buffer) const {
    return {buffer.space(), buffer.offset() + displacementOf(buffer), buffer.size()};
  }

  const format::Slots* slots = nullptr;
  int number = 0;
};

/// The slot that a run of a task works in.
StageSlot slotOf(const format::Schedule& schedule, const Timetable::Action& task);

/// One end of a message.
struct Posting {
  format::Buffer box;
  /// The stage at the other end.
  int stage;
  bool isSend;
};
Posting postingOf(const format::Schedule& schedule, const Timetable::Action& action);

/// For each message that a run of a task takes: `open(inbox)`, and `copy(from, to)` for each
/// tensor.
void forEachInbox(const format::Schedule& schedule, const Timetable::Action& task, const auto& open,
                  const auto& copy) {
  for (const format::Message* message : items(schedule.messages())) {
    if (static_cast<int>(message->to()) != task.index)
      continue;
    const format::Buffer box = inboxOf(*message, task.microBatch);
    open(box);
    uint64_t offset = box.offset();
    for (const format::Transfer* tensor : items(message->tensors())) {
      copy(format::Buffer(0, offset, tensor->to().size()), slotOf(schedule, task)(tensor->to()));
      offset += tensor->to().size();
    }
  }
}

/// The same for each message that it gives.
void forEachOutbox(const format::Schedule& schedule, const Timetable::Action& task,
                   const auto& open, const auto& copy) {
  for (const format::Message* message : items(schedule.messages())) {
    if (static_cast<int>(message->from()) != task.index)
      continue;
    open(outboxOf(*message));
    uint64_t offset = message->outbox();
    for (const format::Transfer* tensor : items(message->tensors())) {
      copy(slotOf(schedule, task)(tensor->from()), format::Buffer(0, offset, tensor->to().size()));
      offset += tensor->to().size();
    }
  }
}

} // namespace ingot
