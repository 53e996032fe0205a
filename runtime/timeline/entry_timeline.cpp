#include "runtime/timeline/entry_timeline.h"

#include "runtime/program/reader.h"
#include "runtime/program/repeats.h"
#include "runtime/program/schedule.h"

#include <algorithm>
#include <array>

namespace ingot {

namespace {

/// Between the CPU ranks of a node it is their own cores that copy, so no kernel runs meanwhile.
bool takesTheCores(const Cluster& cluster, const format::Command& command) {
  const format::Collective* collective = command.action_as_Collective();
  return collective && cluster.gpu.empty() &&
         cluster.ranksPerNode % (collective->group()->stride() * collective->group()->size()) == 0;
}

/// By command: the one that it ends with, which is the last of its repeat, or else itself.
std::vector<uint32_t> lastOfRepeats(const format::Entry& entry) {
  std::vector<uint32_t> last(items(entry.commands()).size());
  for (uint32_t position = 0; position < last.size(); ++position)
    last[position] = position;
  for (const format::Repeat* repeat : items(entry.repeats()))
    std::fill(last.begin() + repeat->first(), last.begin() + repeat->end(), repeat->end() - 1);
  return last;
}

TaskTimeline playCommands(const format::Entry& entry, const Cluster& cluster,
                          const CommandTimes& times) {
  TaskTimeline task = {.entry = &entry};
  const std::vector<uint32_t> last = lastOfRepeats(entry);
  std::array<double, format::kStreams> clocks = {};
  forEachCommand(entry, [&](const format::Command& command, uint32_t runs) {
    const double seconds = runs * times.secondsOf(command);
    const uint32_t stream =
        takesTheCores(cluster, command) ? format::kComputeStream : command.stream();
    double start = std::max(clocks.at(stream), clocks.at(command.stream()));
    // A CPU starts a collective when its launches have come to it in the list.
    if (cluster.gpu.empty())
      start = std::max(start, clocks[format::kComputeStream]);
    for (const uint32_t earlier : items(command.after()))
      start = std::max(start, task.commands.at(last.at(earlier)).end);
    clocks.at(stream) = start + seconds;
    task.commands.push_back({stream, start, start + seconds});
    task.computeSeconds += command.stream() == format::kComputeStream ? seconds : 0;
  });
  task.seconds = std::ranges::max(clocks);
  return task;
}

} // namespace

EntryTimeline::EntryTimeline(const format::Program& program, const format::Entry& entry,
                             const Cluster& cluster) {
  const CommandTimes times(program, cluster);
  const format::Schedule* schedule = entry.schedule();
  if (!schedule) {
    table.tasks.emplace_back();
    tasks.push_back(playCommands(entry, cluster, times));
    return;
  }
  table = timetableOf(program, *schedule);
  for (const format::Task* task : items(schedule->tasks()))
    tasks.push_back(playCommands(*program.entries()->Get(task->entry()), cluster, times));
  const int64_t ranks = pipelineOf(program).stride();
  for (const format::Message* message : items(schedule->messages()))
    messageSeconds.push_back(ingot::messageSeconds(
        cluster, static_cast<double>(bytesOf(*message)), ranks * table.tasks[message->from()].stage,
        ranks * table.tasks[message->to()].stage, ranks));
}

std::vector<double> EntryTimeline::ofTasks(double TaskTimeline::* figure) const {
  std::vector<double> figures(tasks.size());
  std::ranges::transform(tasks, figures.begin(), figure);
  return figures;
}

} // namespace ingot
