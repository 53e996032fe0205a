// A profile in Chrome's Trace Event Format: a process for each rank, and a thread for each track.

#include "runtime/profile/trace.h"

#include "runtime/base/output.h"

#include <fmt/core.h>

#include <set>

namespace ingot {

namespace {

JsonOutput with(JsonOutput object, const JsonOutput& more) {
  object.update(more);
  return object;
}

JsonOutput toJson(const ProfileCost& cost) {
  return {{"calls", cost.calls},     {"launches", cost.launches},
          {"ms", cost.milliseconds}, {"idle_ms", cost.idleMilliseconds},
          {"flops", cost.flops},     {"bytes", cost.bytes}};
}

template <class Row> std::string sourceOf(const Row& row) {
  return row.file.empty() ? "" : fmt::format("{}:{}", row.file, row.line);
}

JsonOutput describe(const ProfileRow& row) {
  return {{"kernel", row.kernel},       {"kind", row.kind},   {"shape", row.shape},
          {"part", toString(row.part)}, {"layer", row.layer}, {"source", sourceOf(row)}};
}

JsonOutput toJson(const ProfileRow& row) { return with(describe(row), toJson(row.cost)); }

JsonOutput toJson(const LayerProfile& layer) {
  const auto [forward, backward, update, transfer] = layer.milliseconds;
  return with({{"layer", layer.path},
               {"source", sourceOf(layer)},
               {"forward_ms", forward},
               {"backward_ms", backward},
               {"update_ms", update}},
              toJson(layer.cost));
}

JsonOutput toJson(const RankProfile& rank) {
  return {{"step_ms", rank.step},
          {"busy_ms", rank.busy},
          {"idle_ms", rank.idle},
          {"outside_ms", rank.outside},
          {"transfers_ms", rank.transfers}};
}

template <class Item> JsonOutput toJson(const std::vector<Item>& items) {
  JsonOutput list = JsonOutput::array();
  for (const Item& item : items)
    list.push_back(toJson(item));
  return list;
}

JsonOutput tablesOf(const Profile& profile) {
  return with({{"version", 1},
               {"steps", profile.steps},
               {"device", profile.device},
               {"threads", profile.threads},
               {"ceiling_gflops", profile.ceilings.gflops},
               {"ceiling_bf16_gflops", profile.ceilings.bf16Gflops},
               {"ceiling_gb_per_s", profile.ceilings.gigabytesPerSecond},
               {"data_sheet", profile.ceilings.dataSheet},
               {"ranks", toJson(profile.ranks)},
               {"kinds", toJson(profile.kinds)},
               {"kernels", toJson(profile.kernels)},
               {"layers", toJson(profile.layers)}},
              toJson(profile.total));
}

JsonOutput labelOf(const Profile& profile, int call) {
  if (call < 0)
    return {{"name", "step"}};
  const ProfileRow& row = profile.calls.at(call);
  const std::string& what = row.kind.empty() || row.layer.empty() ? row.kernel : row.kind;
  return {{"name", row.layer.empty() ? what : row.layer + ' ' + what},
          {"cat", toString(row.part)},
          {"args", describe(row)}};
}

JsonOutput eventsOf(const Profile& profile) {
  JsonOutput events = JsonOutput::array();
  const auto add = [&](const char* phase, const TraceEvent& where, const JsonOutput& rest) {
    // Perfetto takes the ids 0 for the system's idle task, and a thread's to be unique among all.
    const auto thread = (where.rank * profile.tracks.size()) + where.track + profile.ranks.size();
    events.push_back(with({{"ph", phase}, {"pid", where.rank + 1}, {"tid", thread + 1}}, rest));
  };
  const auto name = [&](const char* what, const TraceEvent& where, const std::string& name) {
    add("M", where, {{"name", what}, {"args", {{"name", name}}}});
  };
  std::set<int> ranks;
  std::set<std::pair<int, int>> tracks;
  for (const TraceEvent& event : profile.events) {
    if (ranks.insert(event.rank).second)
      name("process_name", event, fmt::format("rank {}", event.rank));
    if (tracks.emplace(event.rank, event.track).second)
      name("thread_name", event, profile.tracks.at(event.track));
    add("X", event,
        with({{"ts", event.startMicroseconds}, {"dur", event.microseconds}},
             labelOf(profile, event.call)));
  }
  return events;
}

} // namespace

void writeEvents(const Profile& profile, JsonOutput summary, const std::filesystem::path& file) {
  JsonOutput trace;
  trace["traceEvents"] = eventsOf(profile);
  trace["displayTimeUnit"] = "ms";
  trace["ingot"] = std::move(summary);
  writeOutput(file, kTraceOutput, jsonLine(trace));
}

void writeTrace(const Profile& profile, const std::filesystem::path& file) {
  writeEvents(profile, tablesOf(profile), file);
}

} // namespace ingot
