#include "training/data/mixture.h"

#include "runtime/base/refuse.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ingot {

Mixture::Mixture(std::span<const double> weights) {
  // Halves, thirds, sevenths and percentages are all exact in a period of so many rows.
  constexpr double kPeriod = 100'800;
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  int64_t divisor = 0;
  for (const double weight : weights) {
    if (!std::isfinite(total) || weight <= 0 || weight / total * kPeriod < 1)
      refuse("a weight of {} in {} is never drawn; each of --data-weights must be at least a "
             "hundred-thousandth of their sum",
             weight, total);
    divisor = std::gcd(divisor, counts_.emplace_back(std::llround(weight / total * kPeriod)));
  }
  for (int64_t source = 0; int64_t& count : counts_) {
    count /= divisor;
    for (int64_t number = 0; number < count; ++number)
      period_.push_back({source, number});
    ++source;
  }
  // A draw is due at (number + 1/2) / count of the period.
  std::ranges::sort(period_, [&](const Draw& a, const Draw& b) {
    return std::pair(((2 * a.number) + 1) * counts_[b.source], a.source) <
           std::pair(((2 * b.number) + 1) * counts_[a.source], b.source);
  });
}

Mixture::Draw Mixture::at(int64_t row) const {
  const auto [source, number] = period_[row % std::ssize(period_)];
  return {source, (row / std::ssize(period_) * counts_[source]) + number};
}

} // namespace ingot
