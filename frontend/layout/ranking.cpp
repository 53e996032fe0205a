#include "frontend/layout/ranking.h"

#include "frontend/layout/space.h"

namespace ingot::layouts {
namespace {

constexpr double kHandicap = 1.01;
constexpr unsigned kAllWays = ~0U;

/// In `Entry::done`. A budget stands where the way does that only a budget has.
unsigned bitOf(const LayoutCandidate& candidate) {
  return 1U << (candidate.memoryBudget > 0 ? 0 : wayOf(candidate.recompute));
}

bool haveOneSchedule(const Sharding& a, const Sharding& b) {
  return a.pipelineParallel == b.pipelineParallel && a.pipelineSchedule == b.pipelineSchedule &&
         a.pipelineChunks == b.pipelineChunks;
}

int likenessOf(const Sharding& a, const Sharding& b) {
  int likeness = 0;
  for (const bool isAlike :
       {a.tensorParallel == b.tensorParallel, a.sequenceParallel == b.sequenceParallel,
        a.contextParallel == b.contextParallel, a.expertParallel == b.expertParallel,
        (a.pipelineParallel > 1) == (b.pipelineParallel > 1),
        a.pipelineParallel == b.pipelineParallel, a.pipelineSchedule == b.pipelineSchedule,
        haveOneSchedule(a, b), (a.zero == 3) == (b.zero == 3), a.zero == b.zero,
        a.reduction == b.reduction})
    likeness += isAlike ? 1 : 0;
  return likeness;
}

} // namespace

double scoreOf(const LayoutCandidate& candidate) {
  return candidate.stepMilliseconds * (candidate.keepsBits() ? 1 : kHandicap) *
         (candidate.memoryBudget > 0 ? kHandicap : 1);
}

Ranking::Ranking(const CompileOptions& options, const std::vector<Sharding>& meshes,
                 Profiles& profiles, uint64_t memory)
    : options_(options), profiles_(profiles), memory_(memory),
      isRecomputeFixed_((fixedIn(options) & AutoLayout::recompute) != 0),
      model_(options.autoLayout->cluster, options.autoLayout->microBatches, options.offload) {
  std::set<Split> splits;
  for (const Sharding& mesh : meshes) {
    splits.insert(Split::of(mesh));
    for (const Sharding& layout : variantsOf(mesh, fixedIn(options)))
      entries_.push_back({layout});
  }
  for (const Split& split : splits)
    estimate(split);
  std::erase_if(entries_, [&](const Entry& entry) {
    return entry.done == kAllWays || profiles_.isRefused(Split::of(entry.layout));
  });
}

void Ranking::estimate(const Split& split) {
  const std::optional<StepProfile> profile = profiles_.extrapolate(split);
  for (Entry& entry : entries_) {
    if (Split::of(entry.layout) != split)
      continue;
    entry.isProfiled = profiles_.isTaken(split);
    if (profile && profile->cuts.contains(chunksOf(entry.layout)))
      entry.costs = model_.of(entry.layout, *profile, /*plays=*/false);
    else
      entry.done = kAllWays;
  }
}

bool Ranking::isDone(const Pick& pick) const {
  return (entries_[pick.entry].done & bitOf(pick.candidate)) != 0;
}

Ranking::Pick Ranking::pickOf(size_t entry, Recompute recompute, uint64_t budget, Cost cost) const {
  const Entry& own = entries_[entry];
  const double bytes = std::clamp(cost.bytes + own.moreBytes, 0.0, 0x1p63);
  return {entry,
          {own.layout, recompute, budget, 1e3 * cost.seconds * own.slowdown,
           static_cast<uint64_t>(bytes)},
          cost};
}

// A budget takes as much of the next way as it must.
std::optional<Ranking::Pick> Ranking::underBudget(size_t entry) const {
  const Costs& costs = entries_[entry].costs;
  const double room = static_cast<double>(memory_) - entries_[entry].moreBytes;
  const size_t first = options_.recompute == Recompute::none ? 0 : wayOf(options_.recompute);
  std::optional<Cost> best;
  for (size_t more = first; more < costs.size(); ++more) {
    if (costs[more].bytes > room)
      continue;
    for (size_t less = first; less <= more; ++less) {
      Cost cost = costs[more];
      if (const Cost over = costs[less]; over.bytes > room)
        cost = {
            std::lerp(over.seconds, cost.seconds, (over.bytes - room) / (over.bytes - cost.bytes)),
            room};
      if (!best || cost.seconds < best->seconds)
        best = cost;
    }
  }
  return best ? std::optional(pickOf(entry, options_.recompute, memory_, *best)) : std::nullopt;
}

std::optional<Ranking::Pick> Ranking::atLowestLevel(size_t entry) const {
  for (const Recompute level : {Recompute::none, Recompute::selective, Recompute::full}) {
    const Pick pick = pickOf(entry, level, 0, entries_[entry].costs.at(wayOf(level)));
    const double most = (isDone(pick) ? 1 : doubt_) * static_cast<double>(memory_);
    if ((!isRecomputeFixed_ || level == options_.recompute) &&
        static_cast<double>(pick.candidate.peakBytes) <= most)
      return pick;
  }
  return std::nullopt;
}

std::optional<Ranking::Pick> Ranking::quickestWay(size_t entry) const {
  if (options_.memoryBudget > 0)
    return underBudget(entry);
  const std::optional<Pick> level = atLowestLevel(entry);
  const std::optional<Pick> budget = offersBudgets_ ? underBudget(entry) : std::nullopt;
  const bool gains = budget && !isDone(*budget) &&
                     (!level || scoreOf(budget->candidate) < scoreOf(level->candidate));
  return gains ? budget : level;
}

std::optional<Ranking::Pick>
Ranking::settle(const std::function<std::optional<Pick>(size_t)>& pickOf,
                const std::function<double(const LayoutCandidate&)>& scoreOf, int& profilesLeft) {
  // The best first, and among equals the simpler layout.
  std::set<std::tuple<bool, double, size_t>> queue;
  const auto offer = [&](size_t entry) {
    if (entries_[entry].done == kAllWays)
      return;
    const std::optional<Pick> pick = pickOf(entry);
    if (pick && !isDone(*pick))
      queue.emplace(profilesLeft <= 0 && !entries_[entry].isProfiled, scoreOf(pick->candidate),
                    entry);
  };
  const auto offerAll = [&] {
    queue.clear();
    llvm::for_each(llvm::seq(entries_.size()), offer);
  };
  for (offerAll(); !queue.empty();) {
    const size_t best = get<2>(queue.extract(queue.begin()).value());
    Entry& entry = entries_[best];
    const Split split = Split::of(entry.layout);
    if (entry.isPlayed)
      return pickOf(best);
    if (entry.isProfiled) {
      entry.costs = model_.of(entry.layout, *profiles_.take(split), /*plays=*/true);
      entry.isPlayed = true;
      offer(best);
      continue;
    }
    if (!profiles_.isTaken(split) && profiles_.take(split))
      --profilesLeft;
    estimate(split);
    for (Entry& other : entries_)
      if (profiles_.isRefused(Split::of(other.layout)))
        other.done = kAllWays;
    offerAll();
  }
  return std::nullopt;
}

std::optional<Ranking::Pick> Ranking::quickest(const Filter& accepts, int& profilesLeft) {
  return settle(
      [&](size_t entry) {
        const std::optional<Pick> pick = quickestWay(entry);
        return pick && accepts(pick->candidate) ? pick : std::nullopt;
      },
      scoreOf, profilesLeft);
}

std::optional<Ranking::Pick> Ranking::smallest(int& profilesLeft) {
  return settle(
      [&](size_t entry) {
        const Costs& costs = entries_[entry].costs;
        Recompute level = options_.recompute;
        for (const Recompute other : {Recompute::selective, Recompute::full})
          if (!isRecomputeFixed_ && costs.at(wayOf(other)).bytes < costs.at(wayOf(level)).bytes)
            level = other;
        return pickOf(entry, level, 0, costs.at(wayOf(level)));
      },
      [](const LayoutCandidate& candidate) { return static_cast<double>(candidate.peakBytes); },
      profilesLeft);
}

void Ranking::learn(const Pick& pick, const LayoutCandidate& compiled) {
  forget(pick);
  for (Entry& entry : entries_) {
    const int likeness = likenessOf(entry.layout, compiled.sharding);
    if (likeness < entry.likeness)
      continue;
    entry.likeness = likeness;
    entry.slowdown = compiled.stepMilliseconds / (1e3 * pick.modelled.seconds);
    // What has slowed one mesh must not keep another from being tried.
    if (!haveOneMesh(entry.layout, compiled.sharding))
      entry.slowdown = std::min(entry.slowdown, 1.0);
    // A budget's plan has the size that it was asked to have.
    if (compiled.memoryBudget == 0)
      entry.moreBytes = static_cast<double>(compiled.peakBytes) - pick.modelled.bytes;
  }
}

void Ranking::forget(const Pick& pick) { entries_[pick.entry].done |= bitOf(pick.candidate); }

void Ranking::refuse(const Pick& pick) {
  const Sharding& refused = pick.candidate.sharding;
  for (Entry& entry : entries_)
    if (Split::of(entry.layout) == Split::of(refused) && haveOneSchedule(entry.layout, refused))
      entry.done = kAllWays;
}

} // namespace ingot::layouts
