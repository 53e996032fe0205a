#include "runtime/program/schedule.h"

#include <algorithm>

namespace ingot {

bool isOnStage(const format::State& state, int stage) {
  const std::span stages(items(state.stages()).data(), items(state.stages()).size());
  return stages.empty() || std::ranges::find(stages, stage) != stages.end();
}

Timetable timetableOf(const format::Program& program, const format::Schedule& schedule) {
  Timetable table = {.stages = static_cast<int>(program.stages()),
                     .group = static_cast<int32_t>(schedule.group()),
                     .step = schedule.step(),
                     .period = schedule.period()};
  for (const format::Task* task : items(schedule.tasks()))
    table.tasks.push_back(
        {static_cast<int>(task->stage()), static_cast<int>(task->chunk()), task->tick()});
  for (const format::Message* message : items(schedule.messages()))
    table.messages.push_back({static_cast<int>(message->from()), static_cast<int>(message->to())});
  return table;
}

void forEachTask(const format::Program& program, const format::Entry& entry, int stage,
                 const std::function<void(const format::Entry&)>& visit) {
  if (!entry.schedule())
    return visit(entry);
  for (const format::Task* task : items(entry.schedule()->tasks())) {
    if (static_cast<int>(task->stage()) == stage)
      visit(*program.entries()->Get(task->entry()));
  }
}

uint64_t bytesOf(const format::Message& message) {
  uint64_t bytes = 0;
  for (const format::Transfer* tensor : items(message.tensors()))
    bytes += tensor->from().size();
  return bytes;
}

format::Buffer inboxOf(const format::Message& message, int32_t microBatch) {
  const uint64_t bytes = bytesOf(message);
  return {0, message.inbox() + (microBatch % message.inboxes() * boxBytes(bytes)), bytes};
}

uint64_t StageSlot::displacementOf(const format::Buffer& buffer) const {
  const bool isInside = slots && buffer.space() == 0 && buffer.offset() >= slots->offset() &&
                        buffer.offset() - slots->offset() < slots->size();
  return isInside ? number * slots->size() : 0;
}

StageSlot slotOf(const format::Schedule& schedule, const Timetable::Action& task) {
  return {schedule.slots()->Get(schedule.tasks()->Get(task.index)->stage()), task.slot};
}

Posting postingOf(const format::Schedule& schedule, const Timetable::Action& action) {
  const format::Message& message = *schedule.messages()->Get(action.index);
  const bool isSend = action.kind == Timetable::Action::Kind::send;
  const format::Task& other = *schedule.tasks()->Get(isSend ? message.to() : message.from());
  return {isSend ? outboxOf(message) : inboxOf(message, action.microBatch),
          static_cast<int>(other.stage()), isSend};
}

} // namespace ingot
