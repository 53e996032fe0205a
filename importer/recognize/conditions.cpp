#include "importer/recognize/conditions.h"

#include "importer/calls/context.h"
#include "importer/calls/op.h"
#include "importer/recognize/structure.h"

#include <ingot/checks.h>
#include <ingot/ops.h>

#include <algorithm>

namespace ingot::importer {

namespace {

using Known = std::map<std::tuple<const Call*, size_t, bool, std::string>, Condition>;
using Comparison = bool (*)(double, double);

/// A larger mask is used as it is.
constexpr int64_t kMostCompared = int64_t{1} << 32;

const std::map<std::string_view, Comparison> kComparisons = {
    {"eq", [](double a, double b) { return a == b; }},
    {"ne", [](double a, double b) { return a != b; }},
    {"lt", [](double a, double b) { return a < b; }},
    {"le", [](double a, double b) { return a <= b; }},
    {"gt", [](double a, double b) { return a > b; }},
    {"ge", [](double a, double b) { return a >= b; }}};

/// The elements of a constant in the shape of the scores, without its repeats.
struct Table {
  explicit Table(const Value& x) {
    const Tensor small = x.compact(naturalOrder(4));
    shape = small.shape();
    elements = constantValue(small).value_or(std::vector<double>());
  }

  const double* rowAt(int64_t batch, int64_t head, int64_t query) const {
    return &elements[((((batch % shape[0]) * shape[1]) + (head % shape[1])) * shape[2] +
                      (query % shape[2])) *
                     shape[3]];
  }

  Shape shape;
  std::vector<double> elements;
};

/// Comparing two vectors here saves making their matrix, which a long context has no room for.
std::optional<Band> bandOf(const Value& left, const Value& right, Comparison compare,
                           bool isNegated) {
  const Table a(left);
  const Table b(right);
  const int64_t queries = left.size(2);
  const int64_t keys = left.size(3);
  const Shape leading = {std::max(a.shape[0], b.shape[0]), std::max(a.shape[1], b.shape[1])};
  if (a.elements.empty() || b.elements.empty() ||
      elementCount(leading) * queries * keys > kMostCompared)
    return std::nullopt;
  constexpr uint8_t kShown = 1;
  constexpr uint8_t kHidden = 2;
  std::vector<uint8_t> diagonals(queries + keys - 1);
  const int64_t stepA = a.shape[3] > 1 ? 1 : 0;
  const int64_t stepB = b.shape[3] > 1 ? 1 : 0;
  for (int64_t matrix = 0; matrix < elementCount(leading); ++matrix)
    for (int64_t query = 0; query < queries; ++query) {
      const double* rowA = a.rowAt(matrix / leading[1], matrix % leading[1], query);
      const double* rowB = b.rowAt(matrix / leading[1], matrix % leading[1], query);
      for (int64_t key = 0; key < keys; ++key)
        diagonals[key - query + queries - 1] |=
            compare(rowA[key * stepA], rowB[key * stepB]) != isNegated ? kShown : kHidden;
    }
  const auto isShown = [](uint8_t seen) { return (seen & kShown) != 0; };
  const auto first = std::ranges::find_if(diagonals, isShown);
  if (first == diagonals.end())
    return std::nullopt;
  auto last = diagonals.end();
  while (!isShown(last[-1]))
    --last;
  return Band{.low = first - diagonals.begin() - (queries - 1),
              .high = last - diagonals.begin() - queries,
              .isFull = std::count(first, last, kShown) == last - first,
              .showsDiagonal = queries <= keys && diagonals[queries - 1] == kShown};
}

Condition conditionOf(const Call& call, const Value& x, bool isNegated, const Lift& lift) {
  const Value truth = x.as(boolean);
  Condition condition{lift(isNegated ? pointwise(std::logical_not(), truth) : truth)};
  const Value known = asExported(x);
  if (!known.defined())
    return condition;
  const Call& last = *known.origin;
  const auto comparison = kComparisons.find(last.name());
  const bool compares = comparison != kComparisons.end() && last.isTensor("self") &&
                        last.isTensor("other") && last.self().dtype() == last.dtypeOf("other");
  const auto lifted = [&](const Value& operand) { return lift(operand.expanded(x.shape())); };
  condition.band =
      compares
          ? bandOf(lifted(last.self()), lifted(last.value("other")), comparison->second, isNegated)
          : bandOf(lift(known), lifted(call.full({}, 0, i32)), kComparisons.at("ne"), isNegated);
  if (condition.band)
    condition.band->isAssumed = !known.is(x);
  return condition;
}

void collect(const Call& call, const Value& x, bool isNegated, const Lift& lift, int& budget,
             std::vector<Condition>& all) {
  const Call* origin = --budget > 0 && x.origin && x.origin->isTensor("self") ? x.origin : nullptr;
  const std::string_view op = origin ? origin->name() : "";
  const bool isOfBooleans = origin && origin->dtypeOf("self") == boolean;
  const auto into = [&](std::string_view name, bool negates) {
    collect(call, origin->value(name), isNegated != negates, lift.intoOperands(x), budget, all);
  };
  const bool joins = isNegated
                         ? op == "logical_or" || (op == "bitwise_or" && x.dtype() == boolean)
                         : op == "logical_and" || (op == "bitwise_and" && x.dtype() == boolean) ||
                               (op == "mul" && isOfBooleans);
  if (joins && origin->isTensor("other")) {
    into("self", false);
    into("other", false);
  } else if (op == "logical_not" || (op == "bitwise_not" && isOfBooleans) ||
             (op == "eq" && origin->splat("other") == 0.0)) {
    into("self", true);
  } else if ((origin && isView(x)) || (op == "ne" && origin->splat("other") == 0.0) ||
             ((op == "to" || op == "_to_copy") && (isOfBooleans || x.dtype() == boolean))) {
    into("self", false);
  } else if (!x.origin) {
    all.push_back(conditionOf(call, x, isNegated, lift));
  } else {
    if (!call.context.masks.has_value())
      call.context.masks = Known();
    auto& known = std::any_cast<Known&>(call.context.masks);
    const auto key = std::tuple(x.origin, x.result, isNegated, lift.key());
    if (!known.contains(key))
      known[key] = conditionOf(call, x, isNegated, lift);
    all.push_back(known[key]);
  }
}

/// `known` has the values so far, by their origins.
Value exportedValue(const Value& x, int depth,
                    std::map<std::pair<const Call*, size_t>, Value>& known) {
  const Call* call = x.origin;
  if (!call || call->dependsOnInputs || depth == 0 || madeBy(x, "parameter"))
    return {};
  if (const auto found = known.find({call, x.result}); found != known.end())
    return found->second;
  Value& result = known[{call, x.result}];
  if (const auto buffer = call->context.exportedBuffers.find(call);
      buffer != call->context.exportedBuffers.end())
    return result = buffer->second();
  bool changes = false;
  for (const Value& operand : call->operands()) {
    const Value own = exportedValue(operand, depth - 1, known);
    if (!own.defined())
      return {};
    changes |= !own.is(operand);
  }
  if (!changes)
    return result = x;
  if (call->op.build && !call->followsMode)
    result =
        call->again(x.result, [&](const Value& old) { return known.at({old.origin, old.result}); });
  return result;
}

} // namespace

Lift::Lift(const Shape& stage, const Shape& scores)
    : apply_([=](const Value& x) { return x.expanded(stage).reshaped(scores); }),
      key_(toString(stage) + toString(scores)) {}

Lift Lift::intoOperands(const Value& x) const {
  Lift inner = *this;
  const bool moves = isView(x);
  inner.apply_ = [outer = apply_, x, moves](const Value& part) {
    if (!moves)
      return outer(part.expanded(x.shape()));
    return outer(x.origin->again(x.result, [&](const Value& /*whole*/) { return part; }));
  };
  inner.key_ += moves ? fmt::format(" {}:{}", fmt::ptr(x.origin), x.result) : toString(x.shape());
  return inner;
}

bool isView(const Value& x) {
  return madeBy(x, {"reshape", "permute", "expand", "slice", "select", "repeat"}) &&
         x.origin->operands().size() == 1;
}

std::vector<Condition> conditionsOf(const Call& call, const Value& x, bool isNegated,
                                    const Lift& lift) {
  std::vector<Condition> all;
  int budget = 2 * kDeepestSearch;
  collect(call, x, isNegated, lift, budget, all);
  std::erase_if(all, [](const Condition& condition) {
    const std::optional<Band>& band = condition.band;
    return band && band->isFull && !band->isAssumed && band->low == 1 - condition.holds.size(2) &&
           band->high == condition.holds.size(3) - 1;
  });
  return all;
}

Value asExported(const Value& x) {
  std::map<std::pair<const Call*, size_t>, Value> known;
  return exportedValue(x, 4 * kDeepestSearch, known);
}

} // namespace ingot::importer
