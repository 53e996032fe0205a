#include "models/llama/rope_scaling.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ingot::models {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

/// 0 at `from` and before it, 1 at `to` and after it.
double ramp(double x, double from, double to) {
  return std::clamp((x - from) / (to - from), 0.0, 1.0);
}

/// How much of the scaling a pair gets: all if it turns slowly, and none if fast.
double shareOf(const LlamaConfig& config, double pair, double pairs) {
  const double firstTurns = static_cast<double>(config.ropeOriginalSeq) / kTurn;
  if (config.ropeScaling == RopeScaling::linear)
    return 1;
  if (config.ropeScaling == RopeScaling::llama3)
    return ramp(firstTurns * std::pow(config.ropeBase, -pair / pairs), config.ropeFastTurns,
                config.ropeSlowTurns);
  // YaRN's ramp is linear in the pair's number, and has whole ends.
  const auto pairWith = [&](double turns) {
    return pairs * std::log(firstTurns / turns) / std::log(config.ropeBase);
  };
  const double first = std::max(std::floor(pairWith(config.ropeFastTurns)), 0.0);
  const double last = std::min(std::ceil(pairWith(config.ropeSlowTurns)), (2 * pairs) - 1);
  return ramp(pair, first, first == last ? last + 1 : last);
}

} // namespace

std::vector<float> scaledFrequencies(const LlamaConfig& config, int64_t headSize) {
  if (config.ropeScaling == RopeScaling::none)
    return {};
  std::vector<float> frequencies(headSize / 2);
  const auto pairs = static_cast<double>(frequencies.size());
  for (size_t i = 0; i < frequencies.size(); ++i) {
    const auto pair = static_cast<double>(i);
    const double plain = std::pow(config.ropeBase, -pair / pairs);
    frequencies[i] = static_cast<float>(
        std::lerp(plain, plain / config.ropeFactor, shareOf(config, pair, pairs)));
  }
  return frequencies;
}

double scoreFactor(const LlamaConfig& config) {
  if (config.ropeScaling != RopeScaling::yarn || config.ropeFactor <= 1)
    return 1;
  // Queries and keys each grow by this much.
  const double growth = 1 + (0.1 * std::log(config.ropeFactor));
  return growth * growth;
}

} // namespace ingot::models
