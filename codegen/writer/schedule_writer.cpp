#include "codegen/writer/schedule_writer.h"

#include "codegen/backend/addresses.h"
#include "codegen/backend/backend.h"

#include <fmt/format.h>

namespace ingot::codegen {

std::unique_ptr<format::ScheduleT> scheduleFor(const ir::PipelinedEntry& entry, size_t firstEntry) {
  const Timetable& table = entry.table;
  auto schedule = std::make_unique<format::ScheduleT>();
  schedule->group = table.group;
  schedule->step = table.step;
  schedule->period = table.period;
  for (const int stage : llvm::seq(table.stages)) {
    const mlir::DenseI64ArrayAttr first = ir::kSlots.of(entry.functions[stage]);
    schedule->slots.emplace_back(first[0], first[1], entry.slots[stage]);
  }
  for (auto [index, task] : llvm::enumerate(table.tasks))
    schedule->tasks.emplace_back(task.stage, task.chunk, task.tick, firstEntry + index);

  // A stage's boxes follow its slots.
  const auto boxesOf = [&](int task) {
    const format::Slots& slots = schedule->slots[table.tasks[task].stage];
    return slots.offset() + (slots.size() * slots.count());
  };
  for (auto [ends, source] : llvm::zip(table.messages, entry.messages)) {
    format::MessageT& message = append(schedule->messages);
    message.from = ends.from;
    message.to = ends.to;
    message.outbox = boxesOf(ends.from) + source.outbox;
    message.inbox = boxesOf(ends.to) + source.inbox;
    message.inboxes = source.inboxes;
    for (auto [send, receive] : source.tensors)
      message.tensors.emplace_back(bufferOf(send.getX()), bufferOf(receive.getResult()));
  }
  return schedule;
}

std::string nameOfTask(const ir::PipelinedEntry& entry, size_t task) {
  constexpr std::array kTurns = {"forward", "backward", "weights"};
  ir::Function first = entry.functions.front();
  const int64_t turn = entry.tasks[task].turn;
  return fmt::format("{}, chunk {}, {}", first.getSymName().str(), entry.table.tasks[task].chunk,
                     ir::phaseOf(first) == ir::Phase::accumulate ? kTurns.at(turn)
                                                                 : fmt::format("turn {}", turn));
}

} // namespace ingot::codegen
