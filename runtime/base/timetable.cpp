#include "runtime/base/timetable.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

namespace ingot {

namespace {

using Kind = Timetable::Action::Kind;

/// Beyond any pipeline, and small enough that a table is quick to check.
constexpr int64_t kMostTicks = 1 << 20;
constexpr int64_t kMostActions = 1 << 24;

/// So many micro-batches fill the pipeline, and then go on for a whole group.
int64_t microBatchesToFill(const Timetable& table) {
  int64_t last = 0;
  for (const Timetable::Task& task : table.tasks)
    last = std::max(last, task.tick);
  return ((last / table.period) + 3) * table.group;
}

/// Gives each run the lowest slot that is free when its chunk begins the micro-batch.
void assignSlots(const Timetable& table, int stage, std::vector<Timetable::Action>& actions) {
  std::map<int, int> tasksOfChunk;
  for (const Timetable::Task& task : table.tasks)
    tasksOfChunk[task.chunk] += task.stage == stage ? 1 : 0;
  struct Lease {
    int slot, tasksLeft;
  };
  std::map<std::pair<int, int32_t>, Lease> leases;
  std::set<int> free;
  for (Timetable::Action& action : actions) {
    if (action.kind != Kind::run)
      continue;
    const int chunk = table.tasks[action.index].chunk;
    const auto [lease, isNew] = leases.try_emplace({chunk, action.microBatch});
    if (isNew)
      lease->second = {free.empty() ? static_cast<int>(leases.size()) - 1
                                    : free.extract(free.begin()).value(),
                       tasksOfChunk[chunk]};
    action.slot = lease->second.slot;
    if (--lease->second.tasksLeft == 0) {
      free.insert(action.slot);
      leases.erase(lease);
    }
  }
}

} // namespace

std::vector<Timetable::Action> Timetable::actionsOf(int stage, int32_t microBatches) const {
  std::vector<Action> actions;
  const auto add = [&](Kind kind, int index, int task) {
    for (int32_t microBatch = 0; microBatch < microBatches; ++microBatch)
      actions.push_back({kind, index, microBatch, tickOf(task, microBatch)});
  };
  for (int task = 0; task < std::ssize(tasks); ++task) {
    if (tasks[task].stage == stage)
      add(Kind::run, task, task);
  }
  for (int index = 0; index < std::ssize(messages); ++index) {
    const auto [from, to] = messages[index];
    if (tasks[from].stage == stage)
      add(Kind::send, index, from);
    if (tasks[to].stage == stage)
      add(Kind::receive, index, from);
  }
  std::ranges::sort(actions, {}, [](const Action& action) {
    return std::tuple(action.tick, action.kind != Kind::run, action.index, action.kind);
  });
  assignSlots(*this, stage, actions);
  return actions;
}

int Timetable::slotsOf(int stage) const {
  int slots = 0;
  for (const Action& action : actionsOf(stage, static_cast<int32_t>(microBatchesToFill(*this))))
    slots = std::max(slots, action.slot + 1);
  return slots;
}

int Timetable::inboxesOf(int message) const {
  const auto [from, to] = messages[message];
  int inboxes = 1;
  // A tick's runs come before its messages, so an inbox is free at the tick that reads it.
  for (int32_t microBatch = 0; microBatch < group; ++microBatch) {
    while (tickOf(from, microBatch + inboxes) < tickOf(to, microBatch))
      ++inboxes;
  }
  return inboxes;
}

std::string Timetable::fault() const {
  if (group < 1 || step < 1 || step > kMostTicks || period > kMostTicks ||
      period <= (group - 1) * step)
    return "its micro-batches overtake each other";
  for (const Task& task : tasks) {
    if (task.stage < 0 || task.stage >= stages || task.tick < 0 || task.tick > kMostTicks)
      return "a task has no stage or no tick";
  }
  if (microBatchesToFill(*this) >
      kMostActions / std::max<int64_t>(std::ssize(tasks) + std::ssize(messages), 1))
    return fmt::format("it takes more than {} actions to fill", kMostActions);
  for (const auto [from, to] : messages) {
    if (from < 0 || to < 0 || std::max(from, to) >= std::ssize(tasks))
      return "a message lacks its sender or its receiver";
    if (tasks[to].tick <= tasks[from].tick)
      return fmt::format("stage {} waits at tick {} for what stage {} sends after tick {}",
                         tasks[to].stage, tasks[to].tick, tasks[from].stage, tasks[from].tick);
  }
  return "";
}

Timetable trainingTimetable(int stages, int chunksPerStage, bool splitsBackward) {
  // A tick is the time at which a task ends in a full pipeline, where a forward pass takes one tick
  // and a backward pass two. So the two ends of a message come to it at about the same time.
  constexpr int64_t kStep = 3;
  const int64_t lap = kStep * stages;
  const int64_t laps = chunksPerStage;
  Timetable table = {.stages = stages, .group = stages, .step = kStep, .period = lap * laps};
  for (int chunk = 0; chunk < stages * chunksPerStage; ++chunk) {
    const int stage = chunk % stages;
    const int64_t round = chunk / stages;
    const int64_t backward = (lap * ((2 * laps) - 1 - round)) - 1 - (2 * stage);
    table.tasks.push_back({stage, chunk, (lap * round) + stage});
    table.tasks.push_back({stage, chunk, backward - (splitsBackward ? 1 : 0)});
    // Stage s has s fewer micro-batches in flight than the first, so it can keep s waiting.
    if (splitsBackward)
      table.tasks.push_back({stage, chunk, backward + (stage * kStep)});
  }
  return table;
}

} // namespace ingot
