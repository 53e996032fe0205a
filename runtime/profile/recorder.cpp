#include "runtime/profile/recorder.h"

#include "runtime/profile/trace.h"
#include "runtime/program/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

namespace ingot {

namespace {

constexpr double kNanosecondsPerMicrosecond = 1e3;
constexpr double kNanosecondsPerMillisecond = 1e6;

std::vector<std::string> tracksOf(bool isOnGpu, int threads) {
  std::vector<std::string> tracks;
  if (isOnGpu)
    tracks.assign(kStreamTracks.begin(), kStreamTracks.end());
  for (int thread = 0; thread < threads && !isOnGpu; ++thread)
    tracks.push_back(fmt::format("thread {}", thread));
  tracks.emplace_back("steps");
  return tracks;
}

/// Appends the other ranks' events to those of rank 0.
void gatherEvents(const World& world, std::vector<TraceEvent>& events) {
  for (TraceEvent& event : events)
    event.rank = world.rank();
  const std::vector<size_t> counts = world.allGather(events.size());
  for (int rank = 1; rank < world.size(); ++rank) {
    const size_t first = world.rank() == 0 ? events.size() : 0;
    if (world.rank() == 0)
      events.resize(first + counts[rank]);
    world.pass(std::as_writable_bytes(std::span(events).subspan(first)), rank, 0);
  }
}

} // namespace

Recorder::Recorder(const format::Program& program, int threads, int tracedSteps)
    : table_(program), isOnGpu_(program.spaces()->Get(0)->device() == format::DeviceKind::Cuda),
      threads_(threads), width_(isOnGpu_ ? 1 : threads), tracedSteps_(tracedSteps),
      tracks_(tracksOf(isOnGpu_, threads)), tallies_(table_.rows.size()) {}

CallTable::Range Recorder::rowsOf(const Span& span) const {
  const CallTable::Range all = table_.ranges.at(span.command);
  return span.call == Span::kAllCalls ? all : CallTable::Range{all.first + span.call, 1};
}

bool Recorder::isInFront(const Span& span) const {
  return !isOnGpu_ || span.track == format::kComputeStream;
}

void Recorder::add(std::span<const Span> spans) {
  std::vector<bool> hasRun(tallies_.size());
  for (const Span& span : spans) {
    const auto [first, count] = rowsOf(span);
    for (size_t row = first; row < first + count; ++row) {
      tallies_[row].runs += hasRun[row] ? 0 : 1;
      hasRun[row] = true;
    }
    if (span.isInLibrary)
      table_.rows[first].kernel = span.command->action_as_Gemm() ? "cuBLASLt" : "cuDNN";
    charge(span, static_cast<double>(span.end - span.start) / width_, 0);
    trace(span.track, static_cast<int>(first), span.start, span.end);
  }
  chargeIdleTime(spans);
}

void Recorder::charge(const Span& span, double busy, double idle) {
  const auto [first, count] = rowsOf(span);
  for (Tally& tally : std::span(tallies_).subspan(first, count)) {
    tally.nanoseconds += (busy + idle) / static_cast<double>(count);
    tally.idleNanoseconds += idle / static_cast<double>(count);
  }
  if (isInFront(span))
    own_.outside -= busy + idle;
  if (table_.rows[first].part == StepPart::transfer) {
    own_.transfers += busy + idle;
  } else if (isInFront(span)) {
    own_.busy += busy;
    own_.idle += idle;
  }
}

/// Threads that have no work wait for those that have. While none has, all wait for what is next.
void Recorder::chargeIdleTime(std::span<const Span> spans) {
  // A span starts before it ends, even if it takes no time.
  std::vector<std::tuple<int64_t, bool, const Span*>> changes;
  for (const Span& span : spans) {
    if (isInFront(span))
      changes.insert(changes.end(), {{span.start, false, &span}, {span.end, true, &span}});
  }
  std::ranges::sort(changes);

  std::vector<const Span*> running;
  for (size_t i = 0; i < changes.size(); ++i) {
    const auto [time, ends, span] = changes[i];
    const auto passed = static_cast<double>(i == 0 ? 0 : time - std::get<0>(changes[i - 1]));
    const auto working = static_cast<double>(running.size());
    if (running.empty())
      charge(*span, 0, passed);
    for (size_t j = 0; j < running.size() && working < width_; ++j)
      charge(*running[j], 0, passed * (1 - (working / width_)) / working);
    if (ends)
      std::erase(running, span);
    else
      running.push_back(span);
  }
}

void Recorder::addStep(int64_t start, bool hasEnded) {
  const int64_t end = nowInNanoseconds();
  own_.step += static_cast<double>(end - start);
  own_.outside += static_cast<double>(end - start);
  trace(tracks_.size() - 1, -1, start, end);
  steps_ += hasEnded ? 1 : 0;
}

void Recorder::trace(uint32_t track, int call, int64_t start, int64_t end) {
  if (steps_ < tracedSteps_)
    events_.push_back(
        {.track = static_cast<int>(track),
         .call = call,
         .startMicroseconds = static_cast<double>(start - origin_) / kNanosecondsPerMicrosecond,
         .microseconds = static_cast<double>(end - start) / kNanosecondsPerMicrosecond});
}

Profile Recorder::finish(const World& world) const {
  const auto steps = static_cast<double>(std::max<int64_t>(steps_, 1));
  const double scale = 1 / (steps * kNanosecondsPerMillisecond);
  Profile profile = {.steps = steps_,
                     .device = isOnGpu_ ? "cuda" : "cpu",
                     .threads = threads_,
                     .rank = world.rank(),
                     .calls = table_.rows,
                     .tracks = tracks_,
                     .events = events_};
  for (size_t row = 0; row < tallies_.size(); ++row) {
    const Tally& tally = tallies_[row];
    ProfileCost& cost = profile.calls[row].cost;
    for (double* amount : {&cost.calls, &cost.launches, &cost.flops, &cost.bytes})
      *amount *= tally.runs / steps;
    cost.milliseconds = tally.nanoseconds * scale;
    cost.idleMilliseconds = tally.idleNanoseconds * scale;
  }
  RankProfile own = own_;
  for (double* time : {&own.step, &own.busy, &own.idle, &own.outside, &own.transfers})
    *time *= scale;
  profile.ranks = world.allGather(own);
  gatherEvents(world, profile.events);
  return profile;
}

} // namespace ingot
