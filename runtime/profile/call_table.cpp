#include "runtime/profile/call_table.h"

#include "runtime/program/reader.h"
#include "runtime/program/repeats.h"
#include "runtime/program/schedule.h"

#include <fmt/core.h>

#include <array>

namespace ingot {

namespace {

using Transfers = flatbuffers::Vector<const format::Transfer*>;

ProfileRow rowOf(std::string name, std::string kind, const Transfers* transfers) {
  uint64_t bytes = 0;
  for (const format::Transfer* transfer : items(transfers))
    bytes += std::max(transfer->from().size(), transfer->to().size());
  return {.kernel = std::move(name),
          .kind = std::move(kind),
          .shape = formatBytes(bytes),
          .part = StepPart::transfer,
          .cost = {.calls = 1, .launches = 1, .bytes = static_cast<double>(bytes)}};
}

ProfileRow rowOf(const format::Program& program, const format::Call& call, StepPart part) {
  const format::Location& location = *program.locations()->Get(call.location());
  const format::Work& work = *program.works()->Get(call.work());
  return {.kernel = std::string(text(program.kernels()->Get(call.kernel())->name())),
          .kind = std::string(text(work.kind())),
          .shape = std::string(text(work.shape())),
          .part = work.backward() && part == StepPart::forward ? StepPart::backward : part,
          .layer = std::string(text(location.path())),
          .file = std::string(text(location.file())),
          .line = static_cast<int>(location.line()),
          .cost = {.calls = 1,
                   .flops = static_cast<double>(work.flops()),
                   .bytes = static_cast<double>(work.bytes())}};
}

} // namespace

std::vector<ProfileRow> rowsOf(const format::Program& program, const format::Command& command,
                               StepPart part) {
  if (const format::Collective* collective = command.action_as_Collective()) {
    constexpr std::array kNames = {"all-gather", "all-to-all", "reduce-scatter", "all-reduce"};
    return {rowOf(collective->order() ? "ordered sum"
                                      : kNames.at(static_cast<size_t>(collective->kind())),
                  "collective", collective->transfers())};
  }
  if (const format::Copy* copy = command.action_as_Copy())
    return {rowOf(command.stream() == format::kToHostStream ? "to the host" : "from the host",
                  "copy", copy->transfers())};

  std::vector<ProfileRow> rows;
  if (const format::Gemm* gemm = command.action_as_Gemm()) {
    rows.push_back(rowOf(program, *gemm->fallback(), part));
  } else if (const format::Attention* attention = command.action_as_Attention()) {
    for (const format::Call* call : *attention->fallback()) {
      if (rows.empty())
        rows.push_back(rowOf(program, *call, part));
      else
        rows.back().kernel += " + " + rowOf(program, *call, part).kernel;
    }
  } else {
    for (const format::Call* call : items(command.action_as_Launch()->calls()))
      rows.push_back(rowOf(program, *call, part));
  }
  ProfileCost sum;
  for (const ProfileRow& row : rows)
    sum += row.cost;
  for (ProfileRow& row : rows) {
    row.cost.launches = 1 / sum.calls;
    row.cost.flops *= static_cast<double>(command.flops()) / std::max(sum.flops, 1.0);
    row.cost.bytes *= static_cast<double>(command.bytes()) / std::max(sum.bytes, 1.0);
  }
  return rows;
}

CallTable::CallTable(const format::Program& program) {
  for (const format::Step* step : items(program.steps())) {
    for (const int entry : {step->count(), step->accumulate(), step->apply()}) {
      if (entry < 0)
        continue;
      const StepPart part = entry == step->apply() ? StepPart::update : StepPart::forward;
      const auto add = [&](const format::Command& command, uint32_t times) {
        std::vector<ProfileRow> own = rowsOf(program, command, part);
        for (ProfileRow& row : own)
          for (double* amount :
               {&row.cost.calls, &row.cost.launches, &row.cost.flops, &row.cost.bytes})
            *amount *= times;
        ranges[&command] = {rows.size(), own.size()};
        rows.insert(rows.end(), own.begin(), own.end());
      };
      const format::Entry& whole = *program.entries()->Get(entry);
      for (int stage = 0; std::cmp_less(stage, whole.schedule() ? program.stages() : 1); ++stage)
        forEachTask(program, whole, stage, [&](const auto& task) { forEachCommand(task, add); });
    }
  }
}

} // namespace ingot
