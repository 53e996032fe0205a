#include "passes/plan/search.h"

#include <cmath>

namespace ingot::passes {
namespace {

/// After this many guesses from the estimates, the search halves its range instead.
constexpr int kGuesses = 3;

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

// The top is usually the smallest, but recomputing nearly everything holds much of it at once.
std::vector<Heights> Search::landmarks() const {
  std::vector<Heights> plans = {lowest()};
  for (const size_t eighths : {8, 6, 4}) {
    Heights& plan = plans.emplace_back(lowest());
    for (auto [ladder, height] : llvm::zip(ladders_, plan))
      height += llvm::divideCeil((ladder.rungs.size() - height) * eighths, 8);
  }
  return plans;
}

int64_t Search::smallest() {
  int64_t least = INT64_MAX;
  for (const Heights& plan : landmarks())
    least = std::min(least, sizeOf(plan));
  return least;
}

std::vector<Heights> Search::path(Heights from, const Heights& to) const {
  auto priceOf = [&](size_t ladder) {
    const Rung& rung = ladders_[ladder].rungs[from[ladder]];
    return rung.bytes > 0 ? rung.seconds / static_cast<double>(rung.bytes) : HUGE_VAL;
  };
  std::vector<Heights> plans = {from};
  while (from != to) {
    std::optional<size_t> cheapest;
    for (size_t ladder = 0; ladder < from.size(); ++ladder)
      if (from[ladder] < to[ladder] && (!cheapest || priceOf(ladder) < priceOf(*cheapest)))
        cheapest = ladder;
    ++from[cheapest.value_or(0)];
    plans.push_back(from);
  }
  return plans;
}

size_t Search::firstFit(ArrayRef<Heights> plans, int64_t budget) {
  if (sizeOf(plans.front()) <= budget)
    return 0;
  size_t tooLarge = 0;
  size_t fits = plans.size() - 1;
  for (int round = 0; tooLarge + 1 < fits; ++round) {
    if (secondsOf(plans[fits]) - secondsOf(plans[tooLarge]) <= negligibleSeconds_)
      break;
    size_t next = (tooLarge + fits) / 2;
    if (round < kGuesses) {
      const int64_t wanted = freedBy(plans[tooLarge]) + sizeOf(plans[tooLarge]) - budget;
      const auto* enough = std::partition_point(&plans[tooLarge + 1], &plans[fits - 1],
                                                [&](auto& plan) { return freedBy(plan) < wanted; });
      next = enough - plans.begin();
    }
    (sizeOf(plans[next]) <= budget ? fits : tooLarge) = next;
  }
  return fits;
}

std::optional<Heights> Search::fit(int64_t budget) {
  const std::vector<Heights> tops = landmarks();
  const auto top = llvm::find_if(tops, [&](const Heights& plan) { return sizeOf(plan) <= budget; });
  if (top == tops.end())
    return std::nullopt;
  const std::vector<Heights> climb = path(lowest(), *top);
  const size_t found = firstFit(climb, budget);
  Heights plan = climb[found];

  // The last rung may have freed more than was missing, or been the only one to bear on the peak.
  for (size_t ladder = 0; found > 0 && ladder < plan.size(); ++ladder) {
    if (climb[found][ladder] != climb[found - 1][ladder])
      continue;
    Heights bottom = plan;
    bottom[ladder] = ladders_[ladder].required;
    const std::vector<Heights> again = path(bottom, plan);
    plan = again[firstFit(again, budget)];
  }
  return plan;
}

} // namespace ingot::passes
