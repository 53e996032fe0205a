#include "passes/memory/search.h"

namespace ingot::passes {
namespace {

/// After this many guesses from the estimates, the search halves its range instead.
constexpr int kGuesses = 3;
/// A weary search leaves at most this part of the budget unused.
constexpr int64_t kUnusedPart = 50;

template <class Number>
Number total(ArrayRef<Ladder> ladders, const Heights& plan, Number Rung::* field) {
  Number sum = 0;
  for (auto [ladder, height] : llvm::zip(ladders, plan))
    for (const Rung& rung : ArrayRef(ladder.rungs).take_front(height))
      sum += rung.*field;
  return sum;
}

} // namespace

Heights Search::lowest() const {
  Heights plan;
  plan.reserve(ladders_.size());
  for (const Ladder& ladder : ladders_)
    plan.push_back(ladder.required);
  return plan;
}

double Search::secondsOf(const Heights& plan) const {
  return total(ladders_, plan, &Rung::seconds);
}

int64_t Search::freedBy(const Heights& plan) const { return total(ladders_, plan, &Rung::bytes); }

int64_t Search::sizeOf(const Heights& plan) {
  const auto [known, isNew] = sizes_.try_emplace(plan);
  if (isNew)
    known->second = measure_(plan);
  return known->second;
}

bool Search::isContentWith(const Heights& plan, int64_t budget) {
  return isWeary_() && budget - sizeOf(plan) <= budget / kUnusedPart;
}

std::vector<Heights> Search::landmarks() const {
  std::vector<Heights> plans = {lowest()};
  for (const size_t eighths : {8, 6, 4}) {
    Heights& plan = plans.emplace_back(lowest());
    for (auto [ladder, height] : llvm::zip(ladders_, plan))
      height +=
          llvm::divideCeil((ladder.rungs.size() - height) * (ladder.mayOvershoot ? eighths : 8), 8);
  }
  return plans;
}

size_t Search::cheapest(const Heights& from, const Heights& to) const {
  auto priceOf = [&](size_t ladder) { return ladders_[ladder].rungs[from[ladder]].price(); };
  std::optional<size_t> best;
  for (size_t ladder = 0; ladder < from.size(); ++ladder)
    if (from[ladder] < to[ladder] && (!best || priceOf(ladder) < priceOf(*best)))
      best = ladder;
  return best.value_or(0);
}

std::vector<Heights> Search::path(Heights from, const Heights& to) const {
  std::vector<Heights> plans = {from};
  while (from != to) {
    ++from[cheapest(from, to)];
    plans.push_back(from);
  }
  return plans;
}

Heights Search::affordable(Heights from, const Heights& top, double seconds) const {
  seconds -= secondsOf(from);
  for (Heights to = top; from != to;) {
    const size_t ladder = cheapest(from, to);
    if (const double cost = ladders_[ladder].rungs[from[ladder]].seconds; cost <= seconds) {
      seconds -= cost;
      ++from[ladder];
    } else {
      to[ladder] = from[ladder];
    }
  }
  return from;
}

std::optional<Heights> Search::anyFit(int64_t budget, double seconds) {
  if (secondsOf(lowest()) > seconds)
    return std::nullopt;
  for (const Heights& landmark : landmarks()) {
    // Only a trial tells what a rung of 0 bytes frees, so those get a turn at being first.
    Heights blind = lowest();
    for (auto [ladder, height, most] : llvm::zip(ladders_, blind, landmark))
      while (height < most && ladder.rungs[height].bytes == 0)
        ++height;
    for (const Heights& from : {lowest(), affordable(lowest(), blind, seconds)})
      if (Heights plan = affordable(from, landmark, seconds); sizeOf(plan) <= budget)
        return plan;
  }
  for (const auto& [plan, size] : sizes_)
    if (size <= budget && secondsOf(plan) <= seconds)
      return plan;
  return std::nullopt;
}

size_t Search::firstFit(ArrayRef<Heights> plans, int64_t budget) {
  if (sizeOf(plans.front()) <= budget)
    return 0;
  size_t tooLarge = 0;
  size_t fits = plans.size() - 1;
  size_t latest = 0;
  for (int round = 0; tooLarge + 1 < fits; ++round) {
    if (secondsOf(plans[fits]) - secondsOf(plans[tooLarge]) <= negligibleSeconds_ ||
        isContentWith(plans[fits], budget))
      break;
    size_t next = (tooLarge + fits) / 2;
    if (round < kGuesses) {
      // A stage of a pipeline gains only a share of what the estimates say, or a multiple.
      const int64_t gained = sizeOf(plans.front()) - sizeOf(plans[latest]);
      const int64_t promised = freedBy(plans[latest]) - freedBy(plans.front());
      const double scale = gained > 0 && promised > 0
                               ? static_cast<double>(promised) / static_cast<double>(gained)
                               : 1;
      const double wanted = static_cast<double>(freedBy(plans[tooLarge])) +
                            (scale * static_cast<double>(sizeOf(plans[tooLarge]) - budget));
      const auto* enough =
          std::partition_point(&plans[tooLarge + 1], &plans[fits - 1], [&](auto& plan) {
            return static_cast<double>(freedBy(plan)) < wanted;
          });
      next = enough - plans.begin();
    }
    (sizeOf(plans[next]) <= budget ? fits : tooLarge) = latest = next;
  }
  return fits;
}

Heights Search::climb(const Heights& top, int64_t budget) {
  const std::vector<Heights> way = path(lowest(), top);
  const size_t found = firstFit(way, budget);
  Heights plan = way[found];

  // The last rung may have freed more than was missing, or been the only one to bear on the peak.
  for (size_t ladder = 0; found > 0 && ladder < plan.size(); ++ladder) {
    if (way[found][ladder] != way[found - 1][ladder] || isContentWith(plan, budget))
      continue;
    Heights bottom = plan;
    bottom[ladder] = ladders_[ladder].required;
    const std::vector<Heights> again = path(bottom, plan);
    plan = again[firstFit(again, budget)];
  }
  return plan;
}

// A rung that is cheap for each byte may be far larger than what is missing. So each plan is
// followed by a look at all that less time would buy.
std::optional<Heights> Search::fit(int64_t budget, double seconds) {
  std::optional<Heights> best;
  while (const std::optional<Heights> top = anyFit(budget, seconds)) {
    best = climb(*top, budget);
    if (isContentWith(*best, budget))
      break;
    seconds = secondsOf(*best) - negligibleSeconds_;
  }
  return best;
}

} // namespace ingot::passes
