// How far a computed value may be from the true one. Every numerical test takes its bound from
// here, as a function of the number format and of how many terms are summed.
#pragma once

#include <ingot/types.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace ingot::test {

/// The largest relative error of one rounding; 0 for the exact types.
constexpr double unitRoundoff(DType format) {
  switch (format) {
  case DType::f32:
    return 0x1p-24;
  case DType::bf16:
    return 0x1p-8;
  case DType::f16:
    return 0x1p-11;
  case DType::e4m3:
    return 0x1p-4;
  case DType::e5m2:
    return 0x1p-3;
  default:
    return 0;
  }
}

/// How many values on the way from the inputs to a result are rounded, and how many terms its
/// longest sum has.
struct Work {
  int64_t roundings = 1;
  int64_t terms = 1;
};

/// A bound on the relative error of a result whose values are rounded to `format` and whose sums
/// run in fp32. Independent errors add like a random walk, and the margin covers its tail as well
/// as exp, tanh and their kin, which are good to a few roundings.
inline double tolerance(DType format, Work work = {}) {
  constexpr double kMargin = 4;
  const auto roundings = static_cast<double>(work.roundings);
  const double stored = unitRoundoff(format) * std::sqrt(roundings);
  const double summed = unitRoundoff(f32) * std::sqrt(roundings * static_cast<double>(work.terms));
  return kMargin * (stored + summed);
}

/// How far the mean of `samples` random draws, each of this deviation, may be from its expectation.
inline double samplingTolerance(double deviation, int64_t samples) {
  constexpr double kSigmas = 5;
  return kSigmas * deviation / std::sqrt(static_cast<double>(samples));
}

template <class Values> double norm(const Values& values) {
  double squares = 0;
  for (const double value : values)
    squares += value * value;
  return std::sqrt(squares);
}

/// The norm of the difference over the norm of `expected`, or over `floor` if that is larger.
/// Infinite when the sizes differ or a value is not finite, so that no bound accepts it.
template <class Actual, class Expected>
double relativeError(const Actual& actual, const Expected& expected, double floor = 0) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (actual.size() != expected.size())
    return kInfinity;
  double squares = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double difference = static_cast<double>(actual[i]) - static_cast<double>(expected[i]);
    squares += difference * difference;
  }
  if (!std::isfinite(squares))
    return kInfinity;
  return squares == 0 ? 0 : std::sqrt(squares) / std::max(norm(expected), floor);
}

/// The error of one parameter's gradient. Some are truly zero (a key's bias), so a small one is
/// held against a hundredth of the norm of all gradients together.
template <class Actual, class Expected>
double gradientError(const Actual& actual, const Expected& expected, double globalNorm) {
  return relativeError(actual, expected, globalNorm / 100);
}

} // namespace ingot::test
