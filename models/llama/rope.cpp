#include "models/llama/rope.h"

#include "models/family/family.h"

#include <algorithm>
#include <numbers>

namespace ingot::models {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

int64_t turningElements(const LlamaConfig& config) {
  return static_cast<int64_t>(static_cast<double>(config.sizeOfHead()) *
                              std::min(config.ropeShare, 1.0));
}

std::vector<float> forEachPair(int64_t pairs, const std::function<double(int64_t pair)>& value) {
  std::vector<float> values(pairs);
  for (int64_t pair = 0; pair < pairs; ++pair)
    values[pair] = static_cast<float>(value(pair));
  return values;
}

/// Radians a position.
double frequencyOf(double base, double pair, double pairs) { return std::pow(base, -pair / pairs); }

/// 0 at `from` and before it, 1 at `to` and after it.
double ramp(double x, double from, double to) {
  return std::clamp((x - from) / (to - from), 0.0, 1.0);
}

/// How much of `ropeFactor` a pair gets: all at low frequencies, and none at high ones.
double shareOf(const LlamaConfig& config, double pair, double pairs) {
  const double firstTurns = static_cast<double>(config.ropeOriginalSeq) / kTurn;
  if (config.ropeScaling == RopeScaling::llama3)
    return ramp(firstTurns * frequencyOf(config.ropeBase, pair, pairs), config.ropeFastTurns,
                config.ropeSlowTurns);
  if (config.ropeScaling != RopeScaling::yarn)
    return config.ropeScaling == RopeScaling::linear ? 1 : 0;
  // YaRN's ramp is linear in the pair's number.
  const auto pairWith = [&](double turns) {
    return pairs * std::log(firstTurns / turns) / std::log(config.ropeBase);
  };
  const double fast = pairWith(config.ropeFastTurns);
  const double slow = pairWith(config.ropeSlowTurns);
  const double first = std::max(config.ropeTruncate ? std::floor(fast) : fast, 0.0);
  const double last = std::min(config.ropeTruncate ? std::ceil(slow) : slow, (2 * pairs) - 1);
  return ramp(pair, first, first == last ? last + 1 : last);
}

/// What queries and keys are each multiplied by.
double gainOf(const LlamaConfig& config) {
  if (config.ropeGain > 0)
    return config.ropeGain;
  const double growth = std::log(std::max(config.ropeFactor, 1.0));
  if (config.ropeScaling == RopeScaling::longRope)
    return std::sqrt(1 + (growth / std::log(static_cast<double>(config.ropeOriginalSeq))));
  return config.ropeScaling == RopeScaling::yarn ? 1 + (0.1 * growth) : 1;
}

/// f32 [batch or 1, time, 1]: the length of each token's sequence. A packed document counts by
/// itself, as it would alone in a batch.
Tensor lengthsOf(const Scope& scope, const LlamaConfig& config, int64_t time,
                 const Tensor& documents) {
  if (documents.defined()) {
    const Tensor together = reshape(documents, {-1, time, 1}) == reshape(documents, {-1, 1, time});
    return cast(sum(cast(together, i32), keep(-1)), f32);
  }
  // A cache keeps each key as it was first turned. Under longrope, keys on both sides of the
  // original context would not go together, so there the cache's length decides.
  if (scope.isDecoding() && config.ropeScaling == RopeScaling::dynamic)
    return reshape(cast(scope.iota(time), f32) + 1, {1, time, 1});
  return scope.full({1, time, 1}, static_cast<double>(time));
}

/// What multiplies the frequencies of the sequences that outgrow the original context.
Tensor stretchOf(const Scope& scope, const LlamaConfig& config, const Tensor& lengths,
                 int64_t pairs) {
  const auto original = static_cast<double>(config.ropeOriginalSeq);
  if (config.ropeScaling == RopeScaling::longRope) {
    const std::vector<float> ratios = forEachPair(pairs, [&](int64_t pair) {
      return config.ropeShortFactors[pair] / config.ropeLongFactors[pair];
    });
    return where(lengths > original, scope.constant({pairs}, ratios), 1);
  }
  // The base grows so that the lowest frequency falls by `growth`.
  const Tensor growth = 1 + maximum(lengths - original, 0) * (config.ropeFactor / original);
  const std::vector<float> powers = forEachPair(pairs, [&](int64_t pair) {
    return -static_cast<double>(pair) / static_cast<double>(std::max<int64_t>(pairs - 1, 1));
  });
  return exp(log(growth) * scope.constant({pairs}, powers));
}

} // namespace

void checkRope(const LlamaConfig& config) {
  if (config.ropeSlowTurns >= config.ropeFastTurns)
    refuse("rope_slow_turns must be below rope_fast_turns, but they are {} and {}",
           config.ropeSlowTurns, config.ropeFastTurns);
  const int64_t size = turningElements(config);
  if (config.ropeShare > 1 || size == 0 || size % 2 != 0)
    refuse("a rope_share of {} must be an even number of a head's {} elements", config.ropeShare,
           config.sizeOfHead());
  if (config.ropeScaling == RopeScaling::longRope &&
      (std::ssize(config.ropeShortFactors) != size / 2 ||
       std::ssize(config.ropeLongFactors) != size / 2))
    refuse("longrope needs {} rope_short_factors and as many rope_long_factors, but has {} and {}",
           size / 2, config.ropeShortFactors.size(), config.ropeLongFactors.size());
}

void setRope(const Scope& scope, const LlamaConfig& config, int64_t layer, int64_t time,
             nn::SelfAttentionOptions& attention) {
  const int64_t pairs = turningElements(config) / 2;
  attention.rotary = true;
  attention.rotarySize = 2 * pairs;
  if (config.hasWindow(layer) && config.windowRopeBase > 0) {
    attention.rotaryFrequencies = forEachPair(pairs, [&](int64_t pair) {
      return frequencyOf(config.windowRopeBase, pair, pairs) / config.windowRopeFactor;
    });
    return;
  }
  const bool isLongRope = config.ropeScaling == RopeScaling::longRope;
  attention.rotaryScale = gainOf(config);
  attention.rotaryFrequencies = forEachPair(pairs, [&](int64_t pair) {
    const double plain = frequencyOf(config.ropeBase, pair, pairs);
    return isLongRope ? plain / config.ropeShortFactors[pair]
                      : std::lerp(plain, plain / config.ropeFactor, shareOf(config, pair, pairs));
  });
  if ((isLongRope || config.ropeScaling == RopeScaling::dynamic) && time > config.ropeOriginalSeq)
    attention.rotaryStretch =
        stretchOf(scope, config, lengthsOf(scope, config, time, attention.documents), pairs);
}

} // namespace ingot::models
