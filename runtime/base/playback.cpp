#include "runtime/base/playback.h"

#include "runtime/base/lanes.h"

#include <algorithm>
#include <array>
#include <tuple>

namespace ingot {

namespace {

using Action = Timetable::Action;

/// The runs and sends of all stages for the first group of micro-batches, in the order that they
/// have within a period. Each later period repeats them for the next group.
std::vector<Action> patternOf(const Timetable& table, int32_t microBatches) {
  std::vector<Action> pattern;
  for (int32_t microBatch = 0; microBatch < std::min(table.group, microBatches); ++microBatch) {
    for (int task = 0; task < std::ssize(table.tasks); ++task)
      pattern.push_back({Action::Kind::run, task, microBatch, table.tickOf(task, microBatch)});
    for (int index = 0; index < std::ssize(table.messages); ++index)
      pattern.push_back({Action::Kind::send, index, microBatch,
                         table.tickOf(table.messages[index].from, microBatch)});
  }
  std::ranges::sort(pattern, {}, [&](const Action& action) {
    return std::tuple(action.tick % table.period, action.kind, action.index);
  });
  return pattern;
}

class Player {
public:
  Player(const Timetable& table, std::span<const double> taskSeconds,
         std::span<const double> messageSeconds)
      : table_(table), taskSeconds_(taskSeconds), messageSeconds_(messageSeconds),
        incoming_(table.tasks.size()), outgoing_(table.tasks.size()), clocks_(table.stages),
        lanesFreeAt_(table.stages) {
    for (int index = 0; index < std::ssize(table.messages); ++index) {
      const auto [from, to] = table.messages[index];
      outgoing_[from].push_back(index);
      incoming_[to].push_back(index);
      boxes_.push_back({0, std::vector<double>(table.inboxesOf(index))});
    }
  }

  double play(std::span<const Action> pattern, int32_t microBatches,
              const PlaybackObserver& observe) {
    std::vector<int64_t> firstPeriods;
    for (const Action& action : pattern)
      firstPeriods.push_back(action.tick / table_.period);
    const int64_t periods = std::ranges::max(firstPeriods) + 1 + (microBatches / table_.group);
    for (int64_t period = 0; period < periods; ++period) {
      for (size_t i = 0; i < pattern.size(); ++i) {
        const int64_t groups = period - firstPeriods[i];
        const int64_t microBatch = pattern[i].microBatch + (groups * table_.group);
        if (groups < 0 || microBatch >= microBatches)
          continue;
        Action action = pattern[i];
        action.microBatch = static_cast<int32_t>(microBatch);
        action.tick += groups * table_.period;
        const auto [stage, start, end] =
            action.kind == Action::Kind::run ? run(action) : send(action);
        if (observe)
          observe(stage, action, start, end);
      }
    }
    return std::ranges::max(clocks_);
  }

private:
  struct Interval {
    int stage;
    double start, end;
  };

  struct Boxes {
    double& arrivalOf(int32_t microBatch) { return arrivals[microBatch % arrivals.size()]; }

    double outboxFreeAt;
    /// By inbox.
    std::vector<double> arrivals;
  };

  Interval run(const Action& action) {
    const int stage = table_.tasks[action.index].stage;
    double& clock = clocks_[stage];
    for (const int message : incoming_[action.index])
      clock = std::max(clock, boxes_[message].arrivalOf(action.microBatch));
    const Interval work = {stage, clock, clock + taskSeconds_[action.index]};
    clock = work.end;
    for (const int message : outgoing_[action.index])
      clock = std::max(clock, boxes_[message].outboxFreeAt);
    return work;
  }

  Interval send(const Action& action) {
    const auto [from, to] = table_.messages[action.index];
    const int stage = table_.tasks[from].stage;
    const int peer = table_.tasks[to].stage;
    Interval travel = {stage, clocks_[stage], clocks_[stage]};
    if (peer != stage) {
      const int lane = laneOf(stage, peer, table_.stages);
      double& here = lanesFreeAt_[stage][lane];
      double& there = lanesFreeAt_[peer][lane];
      travel.start = std::max({clocks_[stage], clocks_[peer], here, there});
      here = there = travel.end = travel.start + messageSeconds_[action.index];
    }
    Boxes& boxes = boxes_[action.index];
    boxes.outboxFreeAt = boxes.arrivalOf(action.microBatch) = travel.end;
    return travel;
  }

  const Timetable& table_;
  std::span<const double> taskSeconds_, messageSeconds_;
  /// By task: its messages.
  std::vector<std::vector<int>> incoming_, outgoing_;
  /// By stage: when it reaches its next action, and when its latest messages end.
  std::vector<double> clocks_;
  std::vector<std::array<double, kLanes>> lanesFreeAt_;
  /// By message.
  std::vector<Boxes> boxes_;
};

} // namespace

double play(const Timetable& table, int32_t microBatches, std::span<const double> taskSeconds,
            std::span<const double> messageSeconds, const PlaybackObserver& observe) {
  const std::vector<Action> pattern = patternOf(table, microBatches);
  if (pattern.empty())
    return 0;
  const auto secondsOf = [&](int64_t count) {
    return Player(table, taskSeconds, messageSeconds)
        .play(pattern, static_cast<int32_t>(count), observe);
  };
  // Once a pipeline is full, each further stretch of whole groups adds the same time.
  constexpr int64_t kLeastStretch = 24;
  const int64_t lastTick = std::ranges::max(table.tasks, {}, &Timetable::Task::tick).tick;
  const int64_t stretch =
      std::max((lastTick / table.period) + 1, kLeastStretch / table.group) * table.group;
  const int64_t stretches = microBatches / stretch;
  if (observe || stretches <= 5)
    return secondsOf(microBatches);
  const double two = secondsOf((2 * stretch) + (microBatches % stretch));
  const double three = secondsOf((3 * stretch) + (microBatches % stretch));
  return three + (static_cast<double>(stretches - 3) * (three - two));
}

} // namespace ingot
