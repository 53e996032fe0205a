#include "frontend/layout/profiles.h"

#include <ingot/error.h>
#include <ingot/stop.h>

namespace ingot::layouts {
namespace {

/// A profile's totals, or the factors between two profiles' totals.
enum Total : uint8_t { kCompute, kWeights, kTemporaries, kHandedOn, kSaved, kTotals = kSaved + 3 };
using Totals = std::array<double, kTotals>;

double secondsOf(const Chunk& chunk) { return chunk.turns[0] + chunk.turns[1] + chunk.turns[2]; }

Totals totalsOf(const StepProfile& profile) {
  const Chunk& whole = profile.whole();
  Totals totals = {secondsOf(whole) - whole.exchanges, 0, whole.temporaries};
  for (const Weights& weights : whole.weights)
    totals[kWeights] += weights.parameters;
  totals[kHandedOn] = profile.cuts.rbegin()->second.front().handedOn;
  std::ranges::copy(whole.saved, &totals[kSaved]);
  return totals;
}

/// What is left of a cost on `ranks`, if on `probed` ranks it is `ratio` times that of one.
double leftOf(double ratio, double probed, double ranks) {
  const double undivided = std::clamp((ratio - (1 / probed)) / (1 - (1 / probed)), 0.0, 1.0);
  return undivided + ((1 - undivided) / ranks);
}

/// The chunks keep their shares of the step's seconds, and of its `exchanges`.
void scale(StepProfile& profile, const Totals& factors, double exchanges) {
  const double seconds = (totalsOf(profile)[kCompute] * factors[kCompute]) + exchanges;
  const double slowdown = seconds / secondsOf(profile.whole());
  for (std::vector<Chunk>& chunks : llvm::make_second_range(profile.cuts)) {
    for (Chunk& chunk : chunks) {
      for (size_t i = 0; i < chunk.turns.size(); ++i) {
        chunk.turns.at(i) *= slowdown;
        chunk.rerun.at(i) *= slowdown;
        chunk.saved.at(i) *= factors.at(kSaved + i);
      }
      chunk.exchanges = secondsOf(chunk) * exchanges / seconds;
      chunk.savedForWeights *= factors[kSaved];
      chunk.temporaries *= factors[kTemporaries];
      chunk.handedOn *= factors[kHandedOn];
      for (Weights& weights : chunk.weights)
        for (const auto member : {&Weights::parameters, &Weights::gradients, &Weights::optimizer,
                                  &Weights::copies, &Weights::asRead, &Weights::largestParameter})
          weights.*member *= factors[kWeights];
    }
  }
  for (double& bytes : profile.rerunBytes)
    bytes *= factors[kSaved];
}

} // namespace

std::optional<std::string> refusalOf(const std::function<void()>& work) {
  try {
    work();
    return std::nullopt;
  } catch (const InputError& error) {
    if (StopScope::current().stop_requested())
      throw;
    return error.what();
  }
}

Split Split::of(const Sharding& sharding) {
  return {sharding.tensorParallel, sharding.sequenceParallel && sharding.tensorParallel > 1,
          sharding.contextParallel, sharding.expertParallel};
}

bool Split::divides(const Split& other) const {
  return other.tensor % tensor == 0 && other.context % context == 0 && other.expert % expert == 0 &&
         (other.sequence || !sequence);
}

Profiles::Profiles(Lower lower, Cluster cluster, const Sharding& least, std::set<int> chunkCounts)
    : lower_(std::move(lower)), cluster_(std::move(cluster)), ranks_(least.ranks),
      least_(Split::of(least)), chunkCounts_(std::move(chunkCounts)) {
  const Sharding sharding = shardingOf(least_);
  taken_[least_] = profileOf(*lower_(sharding), cluster_, sharding, chunkCounts_);
}

Sharding Profiles::shardingOf(const Split& split) const {
  return {.ranks = ranks_,
          .zero = kProfiledZero,
          .tensorParallel = split.tensor,
          .sequenceParallel = split.sequence,
          .expertParallel = split.expert,
          .contextParallel = split.context};
}

bool Profiles::isRefused(const Split& split) const {
  return llvm::any_of(refused_, [&](const Split& refused) { return refused.divides(split); });
}

const StepProfile* Profiles::take(const Split& split) {
  if (isTaken(split))
    return &taken_.at(split);
  if (isRefused(split))
    return nullptr;
  const Sharding sharding = shardingOf(split);
  if (!refusalOf(
          [&] { taken_[split] = profileOf(*lower_(sharding), cluster_, sharding, chunkCounts_); }))
    return &taken_.at(split);
  refused_.push_back(split);
  // If one axis is to blame, that rules out many more splits.
  for (const auto axis : {&Split::tensor, &Split::context}) {
    Split alone = least_;
    alone.*axis = split.*axis;
    if (!take(alone))
      break;
  }
  return nullptr;
}

std::optional<Split> Profiles::probe(Split split, int Split::* axis, int ranks) {
  for (split.*axis = 2; split.*axis <= ranks; ++(split.*axis))
    if (ranks % split.*axis == 0 && take(split))
      return split;
  return std::nullopt;
}

std::optional<StepProfile> Profiles::extrapolate(const Split& split) {
  Split start = least_;
  start.expert = split.expert;
  start.sequence = split.sequence && start.tensor > 1;
  if (isRefused(split) || !take(start))
    return std::nullopt;

  Totals factors;
  factors.fill(1);
  const Sharding sharding = shardingOf(split);
  double exchanges = 0;
  // Context parallelism leaves each collective a part of the tokens, and tensor parallelism leaves
  // context parallelism's a part of the heads.
  const auto addExchanges = [&](const Split& from, ir::MeshAxes axes) {
    for (Exchange exchange : taken_.at(from).exchanges) {
      exchange.bytes *= static_cast<double>(from.context) / split.context;
      if (exchange.axes == ir::MeshAxes::context)
        exchange.bytes *= static_cast<double>(from.tensor) / split.tensor;
      if (bitEnumContainsAny(axes, exchange.axes))
        exchanges += exchange.seconds(cluster_, sharding);
    }
  };
  addExchanges(start, ~ir::MeshAxes::none);
  for (const auto& [axis, axes] : {std::pair{&Split::tensor, ir::MeshAxes::tensor},
                                   {&Split::context, ir::MeshAxes::context}}) {
    if (split.*axis == start.*axis)
      continue;
    Split along = least_;
    along.sequence |= split.sequence && axis == &Split::tensor;
    const std::optional<Split> probed = probe(along, axis, split.*axis);
    if (!probed)
      return std::nullopt;
    for (auto [factor, one, several] :
         llvm::zip(factors, totalsOf(least()), totalsOf(taken_.at(*probed))))
      factor *= one > 0 ? leftOf(several / one, (*probed).*axis, split.*axis) : 1;
    addExchanges(*probed, axes);
  }
  if (isTaken(split))
    return taken_.at(split);
  StepProfile profile = taken_.at(start);
  scale(profile, factors, exchanges);
  return profile;
}

} // namespace ingot::layouts
