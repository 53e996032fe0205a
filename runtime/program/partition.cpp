#include "runtime/program/partition.h"

#include "runtime/base/nf4.h"
#include "runtime/program/schedule.h"
#include "runtime/ranks/world.h"

#include <algorithm>
#include <set>

namespace ingot {

namespace {

int64_t partLength(int64_t segment, const format::RankGroup& group) {
  return (segment + group.size() - 1) / group.size();
}

/// The coordinates along a split axis that a rank holds.
std::vector<Run> coordinatesOf(const format::Split& split, int rank) {
  std::vector<Run> runs;
  Run segment;
  for (const int64_t length : items(split.segments())) {
    const int64_t part = partLength(length, *split.group());
    const int64_t start = part * positionIn(*split.group(), rank);
    if (start < length)
      runs.push_back({segment.whole + start, segment.local, std::min(part, length - start)});
    segment.whole += length;
    segment.local += part;
  }
  return runs;
}

/// Walks down the axes as far as the last that is split. Below that, all elements are adjacent.
class Walk {
public:
  Walk(const format::State& state, int rank, int64_t first, int64_t count)
      : whole_(storedShape(state)), local_(splitShape(*state.partition())), first_(first),
        end_(first + count), shardLength_(elementCount(shapeOf(state.tensor()->shape()))) {
    const format::Partition& partition = *state.partition();
    if (partition.shards())
      shardStart_ = shardLength_ * positionIn(*partition.shards(), rank);
    for (const format::Split* split : items(partition.splits())) {
      while (held_.size() <= split->axis())
        held_.push_back({{.count = whole_[held_.size()]}});
      held_[split->axis()] = coordinatesOf(*split, rank);
    }
    if (const int64_t elements = elementCount(whole_); held_.empty() || elements == 0)
      add({.count = elements});
    else
      descend(0, {.count = elements}, elementCount(local_));
  }

  std::vector<Run> runs;

private:
  /// `block` has all elements that share their coordinates before `axis`, and takes `localCount`.
  void descend(size_t axis, const Run& block, int64_t localCount) {
    const int64_t stride = block.count / whole_[axis];
    const int64_t localStride = localCount / local_[axis];
    for (const Run& held : held_[axis]) {
      const Run slab = {block.whole + (held.whole * stride),
                        block.local + (held.local * localStride), held.count * stride};
      if (axis + 1 == held_.size()) {
        add(slab);
        continue;
      }
      for (int64_t i = std::max<int64_t>(first_ - slab.whole, 0) / stride;
           i < held.count && slab.whole + (i * stride) < end_; ++i)
        descend(axis + 1, {slab.whole + (i * stride), slab.local + (i * localStride), stride},
                localStride);
    }
  }

  /// Keeps what lies both in the range and in the shard.
  void add(const Run& run) {
    const int64_t from = std::max({int64_t{0}, first_ - run.whole, shardStart_ - run.local});
    const int64_t to =
        std::min({run.count, end_ - run.whole, shardStart_ + shardLength_ - run.local});
    if (from < to)
      runs.push_back({run.whole + from, run.local + from - shardStart_, to - from});
  }

  Shape whole_, local_;
  int64_t first_, end_;
  int64_t shardLength_;
  int64_t shardStart_ = 0;
  /// By axis.
  std::vector<std::vector<Run>> held_;
};

} // namespace

Shape wholeShape(const format::State& state) {
  return isNf4(state) ? shapeOf(state.nf4_shape()) : storedShape(state);
}

Shape storedShape(const format::State& state) {
  return shapeOf(state.partition() ? state.partition()->shape() : state.tensor()->shape());
}

Shape splitShape(const format::Partition& partition) {
  Shape shape = shapeOf(partition.shape());
  for (const format::Split* split : items(partition.splits())) {
    shape[split->axis()] = 0;
    for (const int64_t length : items(split->segments()))
      shape[split->axis()] += partLength(length, *split->group());
  }
  return shape;
}

std::vector<Run> runsOf(const format::State& state, int rank, int64_t first, int64_t count) {
  if (count == 0)
    return {};
  if (!state.partition())
    return {{first, first, count}};
  return Walk(state, rank, first, count).runs;
}

bool holdsAnyOf(const format::Program& program, const format::State& state, int rank, int64_t first,
                int64_t count) {
  if (!isOnStage(state, stageOf(program, rank)))
    return false;
  if (!isNf4(state))
    return !runsOf(state, rank, first, count).empty();
  const int64_t start = first / nf4::kBlock * nf4::kBlockWords;
  return !runsOf(state, rank, start, nf4::wordsFor(first + count) - start).empty();
}

std::vector<int> holdersOf(const format::Program& program, const format::State& state) {
  const auto ranks = static_cast<int>(pipelineOf(program).stride());
  const int lowest = ranks * firstStageOf(state);
  const format::Partition* partition = state.partition();
  if (!partition)
    return {lowest};
  std::vector<const format::RankGroup*> groups = {partition->shards(), partition->summed()};
  for (const format::Split* split : items(partition->splits()))
    groups.push_back(split->group());

  std::vector<int> holders;
  std::set<std::vector<int>> seen;
  for (int rank = lowest; rank < lowest + ranks; ++rank) {
    std::vector<int> positions;
    positions.reserve(groups.size());
    for (const format::RankGroup* group : groups)
      positions.push_back(group ? positionIn(*group, rank) : 0);
    if (seen.insert(std::move(positions)).second)
      holders.push_back(rank);
  }
  return holders;
}

} // namespace ingot
