// Finds how high to climb on a set of ladders. It knows nothing of what their rungs mean.
#pragma once

#include "passes/plan/ladder.h"

#include <map>
#include <optional>

namespace ingot::passes {

/// How many rungs a plan takes of each ladder.
using Heights = std::vector<size_t>;

class Search {
public:
  /// The true peak of a plan, in bytes. It is slow, and is asked once for a plan.
  using Measure = std::function<int64_t(const Heights&)>;

  /// Two plans that differ by `negligibleSeconds` are as good as each other.
  Search(ArrayRef<Ladder> ladders, Measure measure, double negligibleSeconds)
      : ladders_(ladders), measure_(std::move(measure)), negligibleSeconds_(negligibleSeconds) {}

  /// A quick plan within the budget. There is one exactly if the budget is at least `smallest`.
  std::optional<Heights> fit(int64_t budget);
  int64_t smallest();

  Heights lowest() const;
  double secondsOf(const Heights& plan) const;

private:
  int64_t sizeOf(const Heights& plan);
  int64_t freedBy(const Heights& plan) const;
  /// The plans that decide whether a budget can be met, whatever it is.
  std::vector<Heights> landmarks() const;
  /// From one plan to a higher one, a rung at a time, the cheapest for a byte first.
  std::vector<Heights> path(Heights from, const Heights& to) const;
  /// On a path that ends within the budget, the position of a plan where it starts to fit.
  size_t firstFit(ArrayRef<Heights> plans, int64_t budget);

  ArrayRef<Ladder> ladders_;
  Measure measure_;
  double negligibleSeconds_;
  std::map<Heights, int64_t> sizes_;
};

} // namespace ingot::passes
