// Finds how high to climb on a set of ladders. It knows nothing of what their rungs mean.
#pragma once

#include "passes/memory/ladder.h"

#include <map>
#include <optional>

namespace ingot::passes {

/// How many rungs a plan takes of each ladder.
using Heights = std::vector<size_t>;

class Search {
public:
  /// The true peak of a plan, in bytes. It is slow, and is asked once for a plan.
  using Measure = std::function<int64_t(const Heights&)>;

  /// Two plans that differ by `negligibleSeconds` are as good as each other. Once `isWeary`, the
  /// search is content with a plan that fits and leaves little of the budget unused.
  Search(
      ArrayRef<Ladder> ladders, Measure measure, double negligibleSeconds,
      std::function<bool()> isWeary = [] { return false; })
      : ladders_(ladders), measure_(std::move(measure)), negligibleSeconds_(negligibleSeconds),
        isWeary_(std::move(isWeary)) {}

  /// The quickest plan that it finds within the budget, and that takes at most `seconds`. Without
  /// such a limit it finds one if any plan that it has measured is within the budget.
  std::optional<Heights> fit(int64_t budget, double seconds = HUGE_VAL);

  Heights lowest() const;
  double secondsOf(const Heights& plan) const;

private:
  int64_t sizeOf(const Heights& plan);
  bool isContentWith(const Heights& plan, int64_t budget);
  int64_t freedBy(const Heights& plan) const;
  /// The plans to climb towards, whatever the budget is.
  std::vector<Heights> landmarks() const;
  /// Climbs from `from` towards `top`, the cheapest rung first, as far as the time allows.
  Heights affordable(Heights from, const Heights& top, double seconds) const;
  /// Any plan within both the budget and the time, not necessarily the quickest.
  std::optional<Heights> anyFit(int64_t budget, double seconds);
  /// A plan within the budget, from which no ladder can come down much.
  Heights climb(const Heights& top, int64_t budget);
  /// The ladder whose next rung is the cheapest for a byte, of those that are below `to`.
  size_t cheapest(const Heights& from, const Heights& to) const;
  /// From one plan to a higher one, a rung at a time, the cheapest for a byte first.
  std::vector<Heights> path(Heights from, const Heights& to) const;
  /// On a path that ends within the budget, the position of a plan where it starts to fit.
  size_t firstFit(ArrayRef<Heights> plans, int64_t budget);

  ArrayRef<Ladder> ladders_;
  Measure measure_;
  double negligibleSeconds_;
  std::function<bool()> isWeary_;
  std::map<Heights, int64_t> sizes_;
};

} // namespace ingot::passes
