#include "ir/analysis/pipelined_entry.h"

#include <llvm/ADT/MapVector.h>

#include <set>

namespace ingot::ir {
namespace {

/// For each function and turn, the position of its task.
using TaskNumbers = llvm::DenseMap<std::pair<Operation*, int64_t>, int>;

std::set<int64_t> turnsOf(Function function) {
  std::set<int64_t> turns;
  for (Operation& op : function.front())
    if (const mlir::IntegerAttr turn = op.hasAttr(kLaunch) ? kTurn.of(&op) : nullptr)
      turns.insert(turn.getInt());
  return turns;
}

TaskNumbers addTasks(PipelinedEntry& entry) {
  const Function first = entry.functions.front();
  const PipeliningAttr pipelining = kPipelining.of(first->getParentOp());
  const auto stages = static_cast<int>(stagesOf(first));
  const bool trains = phaseOf(first) == Phase::accumulate;
  entry.table = trains ? trainingTimetable(stages, static_cast<int>(pipelining.getChunks()),
                                           pipelining.getSplitsBackward())
                       : Timetable{.stages = stages};
  const std::vector<Timetable::Task> possible = std::exchange(entry.table.tasks, {});
  const size_t turnsOfChunk = possible.size() / entry.functions.size();

  TaskNumbers numbers;
  for (auto [chunk, function] : llvm::enumerate(entry.functions)) {
    for (const int64_t turn : turnsOf(function)) {
      numbers[{function, turn}] = static_cast<int>(entry.tasks.size());
      entry.tasks.push_back({function, turn});
      // A turn that a step does not have gets no tick, which the table then refuses.
      const int64_t tick = !trains ? turn
                           : std::cmp_less(turn, turnsOfChunk)
                               ? possible[(chunk * turnsOfChunk) + turn].tick
                               : -1;
      entry.table.tasks.push_back(
          {static_cast<int>(chunk % stages), static_cast<int>(chunk), tick});
      if (!overlapsMicroBatches(first))
        entry.table.period = std::max(entry.table.period, turn + 1);
    }
  }
  return numbers;
}

/// Returns false if a send and its receive do not fit each other.
bool addMessages(PipelinedEntry& entry, const TaskNumbers& numbers) {
  const auto taskOf = [&](Operation* op) {
    const mlir::IntegerAttr turn = kTurn.of(op);
    return numbers.lookup_or({op->getParentOp(), turn ? turn.getInt() : -1}, -1);
  };
  std::multimap<uint64_t, ReceiveOp> receives;
  for (Function function : entry.functions)
    for (ReceiveOp receive : function.getOps<ReceiveOp>())
      receives.emplace(receive.getNumber(), receive);

  std::map<std::pair<int, int>, PipelinedEntry::Message> messages;
  for (Function function : entry.functions) {
    for (SendOp send : function.getOps<SendOp>()) {
      const auto receive = receives.extract(send.getNumber());
      if (!receive || bytesOf(receive.mapped().getResult()) != bytesOf(send.getX()))
        return false;
      messages[{taskOf(send), taskOf(receive.mapped())}].tensors.emplace_back(send,
                                                                              receive.mapped());
    }
  }
  for (auto& [tasks, message] : messages) {
    entry.table.messages.push_back({tasks.first, tasks.second});
    entry.messages.push_back(std::move(message));
  }
  return receives.empty();
}

void addRoom(PipelinedEntry& entry) {
  const Timetable& table = entry.table;
  entry.boxBytes.resize(table.stages);
  const auto take = [&](int task, int64_t bytes) {
    int64_t& taken = entry.boxBytes[table.tasks[task].stage];
    return std::exchange(taken, taken + bytes);
  };
  for (auto [index, message] : llvm::enumerate(entry.messages)) {
    uint64_t bytes = 0;
    for (auto [send, receive] : message.tensors)
      bytes += bytesOf(send.getX());
    const auto box = static_cast<int64_t>(boxBytes(bytes));
    message.inboxes = table.inboxesOf(static_cast<int>(index));
    message.outbox = take(table.messages[index].from, box);
    message.inbox = take(table.messages[index].to, box * message.inboxes);
  }
  for (const int stage : llvm::seq(table.stages))
    entry.slots.push_back(table.slotsOf(stage));
}

} // namespace

std::optional<std::vector<PipelinedEntry>> pipelinedEntriesOf(mlir::ModuleOp module) {
  llvm::MapVector<mlir::Attribute, PipelinedEntry> byFields;
  for (const Function function : module.getOps<Function>())
    if (function->hasAttr(kModelChunk))
      byFields[kEntry.of(function)].functions.push_back(function);

  std::vector<PipelinedEntry> entries;
  for (auto& [fields, entry] : byFields) {
    const std::string fault = addMessages(entry, addTasks(entry))
                                  ? entry.table.fault()
                                  : "a send or a receive lacks its partner";
    if (!fault.empty()) {
      entry.functions.front().emitError() << "the stages could deadlock: " << fault;
      return std::nullopt;
    }
    addRoom(entry);
    entries.push_back(std::move(entry));
  }
  return entries;
}

} // namespace ingot::ir
