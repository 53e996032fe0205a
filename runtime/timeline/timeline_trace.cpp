#include "runtime/timeline/timeline_trace.h"

#include "runtime/base/playback.h"
#include "runtime/profile/call_table.h"
#include "runtime/profile/trace.h"
#include "runtime/program/reader.h"
#include "runtime/program/schedule.h"

#include <fmt/core.h>

namespace ingot {

namespace {

constexpr double kMicrosecondsPerSecond = 1e6;
/// After the streams' tracks. Those of the messages to each stage follow it.
constexpr size_t kTaskTrack = format::kStreams;

} // namespace

TimelineTrace::TimelineTrace(const format::Program& program) : program_(program) {
  profile_.ranks.resize(program.ranks());
  profile_.tracks.assign(kStreamTracks.begin(), kStreamTracks.end());
  profile_.tracks.emplace_back("tasks");
  for (uint32_t stage = 0; stage < program.stages(); ++stage)
    profile_.tracks.push_back(fmt::format("to stage {}", stage));
}

void TimelineTrace::draw(int stage, size_t track, ProfileRow row, double start, double end) {
  profile_.events.push_back({.rank = static_cast<int>(stage * pipelineOf(program_).stride()),
                             .track = static_cast<int>(track),
                             .call = static_cast<int>(profile_.calls.size()),
                             .startMicroseconds = kMicrosecondsPerSecond * (origin_ + start),
                             .microseconds = kMicrosecondsPerSecond * (end - start)});
  profile_.calls.push_back(std::move(row));
}

void TimelineTrace::add(const EntryTimeline& entry, const EntryRuns& runs) {
  const Timetable& table = entry.table;
  const StepPart part = runs.isUpdate ? StepPart::update : StepPart::forward;
  int64_t commands = 1;
  for (const TaskTimeline& task : entry.tasks)
    commands += std::ssize(task.commands);
  const int64_t detailed = std::max<int64_t>(kMostEvents / commands, 1);
  const int64_t actions = std::ssize(table.tasks) + std::ssize(table.messages) + 1;
  const int64_t atEachEnd = std::max<int64_t>(kMostEvents / actions / 2, 1);

  int64_t commandsLeft = kMostEvents;
  const auto drawCommands = [&](int stage, const TaskTimeline& task, double origin) {
    for (uint32_t position = 0; position < task.commands.size() && --commandsLeft >= 0;
         ++position) {
      const auto [stream, start, end] = task.commands[position];
      std::vector<ProfileRow> rows = rowsOf(program_, *task.entry->commands()->Get(position), part);
      if (!rows.empty())
        draw(stage, stream, std::move(rows.front()), origin + start, origin + end);
    }
  };
  const auto observe = [&](int stage, const Timetable::Action& action, double start, double end) {
    const int32_t number = action.microBatch;
    const bool isRun = action.kind == Timetable::Action::Kind::run;
    if (isRun && number < detailed)
      drawCommands(stage, entry.tasks[action.index], start);
    if (number >= atEachEnd && number < runs.microBatches - atEachEnd)
      return;
    if (isRun) {
      const std::string_view name = text(entry.tasks[action.index].entry->name());
      draw(stage, kTaskTrack, {.kernel = fmt::format("{} #{}", name, number), .part = part}, start,
           end);
      return;
    }
    const uint64_t bytes = bytesOf(*runs.entry.schedule()->messages()->Get(action.index));
    draw(stage, kTaskTrack + 1 + table.tasks[table.messages[action.index].to].stage,
         {.kernel = fmt::format("message #{}", number),
          .shape = formatBytes(bytes),
          .part = StepPart::transfer},
         start, end);
  };
  origin_ += play(table, runs.microBatches, entry.ofTasks(&TaskTimeline::seconds),
                  entry.messageSeconds, observe);
}

void TimelineTrace::write(const Estimate& step, const std::filesystem::path& file) const {
  writeEvents(profile_,
              {{"version", 1},
               {"simulated", true},
               {"step_ms", step.stepMilliseconds},
               {"compute_ms", step.computeMilliseconds},
               {"exposed_ms", step.exposedMilliseconds},
               {"idle_ms", step.idleMilliseconds}},
              file);
}

} // namespace ingot
