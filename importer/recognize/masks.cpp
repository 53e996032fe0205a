// A score of -infinity hides its key. A finite fill such as -1e9 does the same only while the query
// sees some other key: a query that sees none, as in padding, attends to all keys alike, later ones
// too. So such a fill becomes a mask only if no data can empty a row, and else stays a bias.
#include "importer/recognize/masks.h"

#include "importer/recognize/conditions.h"
#include "importer/recognize/structure.h"

#include <ingot/checks.h>
#include <ingot/functional/integers.h>
#include <ingot/functional/reductions.h>
#include <ingot/functional/shapes.h>
#include <ingot/ops.h>

#include <algorithm>
#include <cmath>

namespace ingot::importer {

namespace {

/// The exponential of a score that is lowered by this much is 0.
constexpr double kHighestFill = -1e4;

/// where(all conditions, addend, fill), which is added to the scores or else `replaces` them.
struct Term {
  std::vector<Condition> conditions = {};
  double fill = 0;
  /// No value for zeros.
  Value addend = {};
  bool replaces = false;
  bool addendDependsOnInputs = false;
};

/// The fill of a constant that holds nothing else but zeros.
std::optional<double> soleFillOf(const Value& x) {
  const auto elements =
      x.origin && !x.origin->dependsOnInputs ? constantValue(x.stored()) : std::nullopt;
  if (!elements)
    return std::nullopt;
  const double fill = *std::ranges::min_element(*elements);
  const auto isEither = [&](double element) { return element == 0 || element == fill; };
  return fill <= kHighestFill && std::ranges::all_of(*elements, isEither) ? std::optional(fill)
                                                                          : std::nullopt;
}

Term plainTerm(const Value& x, const Lift& lift) {
  return {.addend = x.splat() == 0.0 ? Value() : lift(x.as(f32)),
          .addendDependsOnInputs = !x.origin || x.origin->dependsOnInputs};
}

void addTerms(const Call& call, const Value& x, const Lift& lift, int& budget,
              std::vector<Term>& terms) {
  const bool goesOn = --budget > 0;
  if (const auto sum = operandsOf(goesOn ? madeBy(x, "add") : nullptr)) {
    addTerms(call, sum->first, lift.intoOperands(x), budget, terms);
    addTerms(call, sum->second, lift.intoOperands(x), budget, terms);
  } else if (goesOn && isView(x)) {
    addTerms(call, x.origin->self(), lift.intoOperands(x), budget, terms);
  } else if (const std::optional<Filling> filling = fillingOf(x);
             filling && filling->fill <= kHighestFill) {
    Term& term = terms.emplace_back(plainTerm(filling->kept, lift.intoOperands(x)));
    term.addendDependsOnInputs &= term.addend.defined();
    term.conditions =
        conditionsOf(call, filling->condition, filling->isNegated, lift.intoOperands(x));
    term.fill = filling->fill;
  } else if (const std::optional<double> fill = soleFillOf(x)) {
    terms.push_back({conditionsOf(call, x, true, lift), *fill});
  } else if (x.splat() != 0.0) {
    terms.push_back(plainTerm(x, lift));
  }
}

std::vector<Term> termsOf(const Call& call, const std::vector<ScoreChange>& changes,
                          const Shape& scores) {
  std::vector<Term> terms;
  for (const ScoreChange& change : changes) {
    const Lift lift(change.stage, scores);
    if (int budget = kDeepestSearch; !change.fill) {
      addTerms(call, change.operand, lift, budget, terms);
      continue;
    }
    if (terms.empty() || !terms.back().replaces || terms.back().fill != *change.fill)
      terms.push_back({.fill = *change.fill, .replaces = true});
    std::ranges::copy(conditionsOf(call, change.operand, change.isNegated, lift),
                      std::back_inserter(terms.back().conditions));
  }
  std::erase_if(terms, [](const Term& t) { return t.conditions.empty() && !t.addend.defined(); });
  return terms;
}

/// Whether every query is sure to see a key whose score is not lowered.
bool leaveNoRowEmpty(const std::vector<Term>& terms) {
  const auto showsDiagonal = [](const Condition& c) { return c.band && c.band->showsDiagonal; };
  return std::ranges::all_of(terms, [&](const Term& term) {
    return !term.addendDependsOnInputs && std::ranges::all_of(term.conditions, showsDiagonal);
  });
}

Value conjunctionOf(const std::vector<Condition>& conditions) {
  Value all;
  for (const Condition& condition : conditions)
    all = all.defined() ? pointwise(std::bit_and(), all, condition.holds) : condition.holds;
  return all;
}

/// Boolean: whether a condition that comes from a buffer still has its band.
Tensor hasItsBand(const Call& call, const Condition& condition) {
  const Band& band = *condition.band;
  const Tensor holds = condition.holds.compact(naturalOrder(4));
  const Tensor distance = call.scope.iota(condition.holds.size(3)) -
                          unsqueeze(call.scope.iota(condition.holds.size(2)), 1);
  const Tensor inside = (distance >= band.low) & (distance <= band.high);
  Tensor agrees = band.isFull ? !(holds ^ inside) : inside | !holds;
  if (band.showsDiagonal)
    agrees = agrees & (holds | (distance != 0));
  return agrees;
}

/// Lets the kernel skip tiles, and returns the conditions that remain.
std::vector<Condition> takeBands(std::vector<Condition> conditions, const Shape& scores,
                                 AttentionOptions& options) {
  const int64_t keys = scores[3];
  if (scores[2] != keys)
    return conditions;
  int64_t low = 1 - keys;
  int64_t high = options.causal ? 0 : keys - 1;
  for (const Condition& condition : conditions)
    if (condition.band) {
      low = std::max(low, condition.band->low);
      high = std::min(high, condition.band->high);
    }
  options.causal = high <= 0;
  const int64_t reach = std::max({-low, high, int64_t{0}});
  options.window = reach + 1 < keys ? reach + 1 : 0;
  std::erase_if(conditions, [&](const Condition& condition) {
    return condition.band && condition.band->isFull && condition.band->low <= -reach &&
           condition.band->high >= (options.causal ? 0 : reach);
  });
  return conditions;
}

} // namespace

std::optional<Masks> masksOf(const Call& call, const std::vector<ScoreChange>& changes,
                             const Shape& scores, bool isCausal) {
  const std::vector<Term> terms = termsOf(call, changes, scores);
  const bool fillsHide = leaveNoRowEmpty(terms);
  Masks masks{.options = {.causal = isCausal}};
  std::vector<Condition> hiding;
  Value bias;
  // A term whose heads lie last is then transposed at its own size, and not at the sum's.
  const auto inOrder = [](const Value& x) {
    return Value(x.compact(naturalOrder(4))).expanded(x.shape());
  };
  const auto add = [&](const Value& x) {
    if (x.defined())
      bias = bias.defined() ? pointwise(std::plus(), inOrder(bias), inOrder(x)) : x;
  };
  const auto filled = [&](const Value& x, const Term& term) {
    return pointwise([&](Tensor t, Tensor holds) { return where(holds, t, term.fill); },
                     x.defined() ? x : call.full({}, 0, f32), conjunctionOf(term.conditions));
  };
  for (const Term& term : terms) {
    if (!term.conditions.empty() && !(term.fill <= kHighestFill))
      return std::nullopt;
    if (term.conditions.empty() || fillsHide || std::isinf(term.fill)) {
      std::ranges::copy(term.conditions, std::back_inserter(hiding));
      add(term.addend);
    } else if (!term.replaces) {
      add(filled(term.addend, term));
    } else if (&term == &terms.back() && hiding.empty()) {
      bias = filled(bias, term);
      const Tensor holds = conjunctionOf(term.conditions).compact(naturalOrder(4));
      masks.blindQueries = !any(holds, keep(-1));
    } else {
      return std::nullopt;
    }
  }
  for (const Condition& condition : hiding)
    if (condition.band && condition.band->isAssumed)
      masks.assumptions.push_back(hasItsBand(call, condition));
  if (const Value mask = conjunctionOf(takeBands(hiding, scores, masks.options)); mask.defined())
    masks.options.mask = mask.compact(naturalOrder(4));
  if (bias.defined())
    masks.options.bias = bias.compact(naturalOrder(4));
  return masks;
}

} // namespace ingot::importer
