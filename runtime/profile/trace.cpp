// A profile in Chrome's Trace Event Format: a process for each rank, and a thread for each track.

#include "runtime/file.h"

#include <fmt/core.h>
#include <ingot/profile.h>
#include <nlohmann/json.hpp>

#include <set>

namespace ingot {

namespace {

using Json = nlohmann::json;

/// Paths and file names are the user's, and need not be UTF-8.
std::string dump(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

std::string members(const ProfileCost& cost) {
  return fmt::format(R"("calls":{},"launches":{},"ms":{},"idle_ms":{},"flops":{},"bytes":{})",
                     cost.calls, cost.launches, cost.milliseconds, cost.idleMilliseconds,
                     cost.flops, cost.bytes);
}

template <class Row> std::string sourceOf(const Row& row) {
  return dump(row.file.empty() ? "" : fmt::format("{}:{}", row.file, row.line));
}

std::string members(const ProfileRow& row) {
  return fmt::format(R"("kernel":{},"kind":{},"shape":{},"part":"{}","layer":{},"source":{})",
                     dump(row.kernel), dump(row.kind), dump(row.shape), toString(row.part),
                     dump(row.layer), sourceOf(row));
}

std::string object(const ProfileRow& row) {
  return fmt::format("{{{},{}}}", members(row), members(row.cost));
}

std::string object(const LayerProfile& layer) {
  const auto [forward, backward, update, transfer] = layer.milliseconds;
  return fmt::format(
      R"({{"layer":{},"source":{},{},"forward_ms":{},"backward_ms":{},"update_ms":{}}})",
      dump(layer.path), sourceOf(layer), members(layer.cost), forward, backward, update);
}

std::string object(const RankProfile& rank) {
  return fmt::format(
      R"({{"step_ms":{},"busy_ms":{},"idle_ms":{},"outside_ms":{},"transfers_ms":{}}})", rank.step,
      rank.busy, rank.idle, rank.outside, rank.transfers);
}

template <class Item> std::string list(const std::vector<Item>& items) {
  std::string text;
  for (const Item& item : items)
    text += (text.empty() ? "\n" : ",\n") + object(item);
  return '[' + text + ']';
}

std::string tablesOf(const Profile& profile) {
  return fmt::format(R"({{"version":1,"steps":{},"device":{},"threads":{},"ceiling_gflops":{},)"
                     R"("ceiling_bf16_gflops":{},"ceiling_gb_per_s":{},"data_sheet":{},{},)"
                     R"("ranks":{},"kinds":{},"kernels":{},"layers":{}}})",
                     profile.steps, dump(profile.device), profile.threads, profile.ceilings.gflops,
                     profile.ceilings.bf16Gflops, profile.ceilings.gigabytesPerSecond,
                     dump(profile.ceilings.dataSheet), members(profile.total), list(profile.ranks),
                     list(profile.kinds), list(profile.kernels), list(profile.layers));
}

std::string labelOf(const Profile& profile, int call) {
  if (call < 0)
    return R"("name":"step")";
  const ProfileRow& row = profile.calls.at(call);
  const std::string& what = row.kind.empty() || row.layer.empty() ? row.kernel : row.kind;
  return fmt::format(R"("name":{},"cat":"{}","args":{{{}}})",
                     dump(row.layer.empty() ? what : row.layer + ' ' + what), toString(row.part),
                     members(row));
}

std::string eventsOf(const Profile& profile) {
  std::string text;
  const auto add = [&](char phase, const TraceEvent& where, const std::string& rest) {
    // Perfetto takes the ids 0 for the system's idle task, and a thread's to be unique among all.
    const auto thread = (where.rank * profile.tracks.size()) + where.track + profile.ranks.size();
    text += fmt::format(R"({}{{"ph":"{}","pid":{},"tid":{},{}}})", text.empty() ? "\n" : ",\n",
                        phase, where.rank + 1, thread + 1, rest);
  };
  const auto name = [&](std::string_view what, const TraceEvent& where, const std::string& name) {
    add('M', where, fmt::format(R"("name":"{}_name","args":{{"name":{}}})", what, dump(name)));
  };
  std::set<int> ranks;
  std::set<std::pair<int, int>> tracks;
  for (const TraceEvent& event : profile.events) {
    if (ranks.insert(event.rank).second)
      name("process", event, fmt::format("rank {}", event.rank));
    if (tracks.emplace(event.rank, event.track).second)
      name("thread", event, profile.tracks.at(event.track));
    add('X', event,
        fmt::format(R"("ts":{:.3f},"dur":{:.3f},{})", event.startMicroseconds, event.microseconds,
                    labelOf(profile, event.call)));
  }
  return '[' + text + ']';
}

} // namespace

void writeTrace(const Profile& profile, const std::filesystem::path& file) {
  const std::string text = fmt::format(R"({{"traceEvents":{},"displayTimeUnit":"ms","ingot":{}}})"
                                       "\n",
                                       eventsOf(profile), tablesOf(profile));
  File trace = File::openToWrite(file);
  trace.truncate();
  trace.write(std::as_bytes(std::span(text)));
}

} // namespace ingot
