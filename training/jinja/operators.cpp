#include "training/jinja/operators.h"

#include "training/jinja/print.h"
#include "training/jinja/strings.h"

#include <cmath>
#include <list>

namespace ingot::jinja {

namespace {

[[noreturn]] void refusePair(std::string_view verb, const Value& a, const Value& b) {
  for (const Value* operand : {&a, &b}) {
    if (operand->is(Kind::undefined))
      operand->refuseAs("an operand");
  }
  refuse("cannot {} {} and {}", verb, a.typeName(), b.typeName());
}

bool areLikeLists(const Value& a, const Value& b) {
  return a.is(Kind::list) && b.is(Kind::list) && a.flavor() == b.flavor();
}

bool contains(const Value& container, const Value& item, Budget& budget) {
  if (container.is(Kind::string)) {
    budget.spendOnBytes(container.text().size());
    return search(container.view(), item.view()) != std::string_view::npos;
  }
  if (container.is(Kind::dict))
    return findEntry(container, item, budget) != nullptr;
  return !container.is(Kind::undefined) &&
         std::ranges::any_of(container.items(),
                             [&](const Value& other) { return isEqual(item, other, budget); });
}

Value join(Value a, const Value& b, Flavor flavor, Budget& budget) {
  // A chain of additions extends one text.
  if (Text* own = a.ownText(); own && a.flavor() == flavor) {
    print(b, *own, budget);
    return a;
  }
  Text text;
  print(a, text, budget);
  print(b, text, budget);
  return Value(std::move(text), flavor);
}

Value addStrings(Value a, const Value& b, Budget& budget) {
  if (a.flavor() != Flavor::markup && b.flavor() != Flavor::markup)
    return join(std::move(a), b, Flavor::plain, budget);
  const auto asMarkup = [](const Value& value) {
    return value.flavor() == Flavor::markup ? value : Value(escapeMarkup(value.text()));
  };
  return join(asMarkup(a), asMarkup(b), Flavor::markup, budget);
}

Value repeat(const Value& sequence, int64_t times, Budget& budget) {
  budget.spend(std::clamp<int64_t>(times, 0, INT64_MAX / 2));
  if (sequence.is(Kind::string)) {
    Text text;
    for (int64_t i = 0; i < times; ++i)
      print(sequence, text, budget);
    return Value(std::move(text));
  }
  Items items;
  for (int64_t i = 0; i < times; ++i) {
    budget.spend(2 * sequence.items().size());
    items.insert(items.end(), sequence.items().begin(), sequence.items().end());
  }
  return Value(std::move(items), sequence.flavor());
}

int64_t computeWhole(Operator op, int64_t a, int64_t b) {
  int64_t result = 1;
  bool overflows = false;
  if (op == Operator::add) {
    overflows = __builtin_add_overflow(a, b, &result);
  } else if (op == Operator::subtract) {
    overflows = __builtin_sub_overflow(a, b, &result);
  } else if (op == Operator::multiply) {
    overflows = __builtin_mul_overflow(a, b, &result);
  } else if (op == Operator::power) {
    for (; b > 0 && !overflows; b /= 2)
      overflows = (b % 2 == 1 && __builtin_mul_overflow(result, a, &result)) ||
                  (b > 1 && __builtin_mul_overflow(a, a, &a));
  } else if (b == -1) {
    overflows = __builtin_sub_overflow(0, op == Operator::modulo ? 0 : a, &result);
  } else {
    // Python rounds a quotient down.
    const int64_t borrow = a % b != 0 && (a < 0) != (b < 0) ? 1 : 0;
    result = op == Operator::modulo ? (a % b) + (borrow * b) : (a / b) - borrow;
  }
  if (overflows)
    refuse("integers beyond 64 bits are not supported");
  return result;
}

double computeReal(Operator op, double a, double b) {
  switch (op) {
  case Operator::add:
    return a + b;
  case Operator::subtract:
    return a - b;
  case Operator::multiply:
    return a * b;
  case Operator::divide:
    return a / b;
  case Operator::power:
    return std::pow(a, b);
  default:
    double rest = std::fmod(a, b);
    rest += rest != 0 && (rest < 0) != (b < 0) ? b : 0;
    return op == Operator::modulo ? rest : std::round((a - rest) / b);
  }
}

Value computeNumber(Operator op, const Value& a, const Value& b) {
  if (op >= Operator::divide && op <= Operator::modulo && b.real() == 0)
    refuse("division by zero");
  if (a.isWhole() && b.isWhole() && op != Operator::divide &&
      (op != Operator::power || b.integer() >= 0))
    return Value(computeWhole(op, a.integer(), b.integer()));
  return Value(computeReal(op, a.real(), b.real()));
}

} // namespace

bool isEqual(const Value& a, const Value& b, Budget& budget) {
  budget.spend(1);
  if (a.isNumber() && b.isNumber())
    return a.isWhole() && b.isWhole() ? a.integer() == b.integer() : a.real() == b.real();
  if (a.kind() != b.kind())
    return false;
  if (a.is(Kind::string)) {
    budget.spendOnBytes(a.text().size() == b.text().size() ? a.text().size() : 0);
    return a.view() == b.view();
  }
  if (a.is(Kind::list))
    return areLikeLists(a, b) &&
           std::ranges::equal(a.items(), b.items(), [&](const Value& x, const Value& y) {
             return isEqual(x, y, budget);
           });
  if (a.is(Kind::dict))
    return a.entries().size() == b.entries().size() &&
           std::ranges::all_of(a.entries(), [&](const auto& entry) {
             const Value* other = findEntry(b, entry.first, budget);
             return other && isEqual(entry.second, *other, budget);
           });
  return a.is(Kind::nameSpace) ? &a.entries() == &b.entries() : a.index() == b.index();
}

bool isLess(const Value& a, const Value& b, Budget& budget) {
  budget.spend(1);
  if (a.isWhole() && b.isWhole())
    return a.integer() < b.integer();
  if (a.isNumber() && b.isNumber())
    return a.real() < b.real();
  if (a.is(Kind::string) && b.is(Kind::string)) {
    budget.spendOnBytes(std::min(a.text().size(), b.text().size()));
    return a.view() < b.view();
  }
  if (!areLikeLists(a, b))
    refusePair("compare", a, b);
  const auto [x, y] = std::ranges::mismatch(
      a.items(), b.items(), [&](const Value& p, const Value& q) { return isEqual(p, q, budget); });
  return y != b.items().end() && (x == a.items().end() || isLess(*x, *y, budget));
}

Entries sortedByKey(const Entries& entries, bool isReversed, Budget& budget) {
  // A list's sort is stable, and safe with keys that have no order, such as NaN.
  std::list sorted(entries.begin(), entries.end());
  sorted.sort([&](const auto& a, const auto& b) {
    return isReversed ? isLess(b.first, a.first, budget) : isLess(a.first, b.first, budget);
  });
  return {sorted.begin(), sorted.end()};
}

bool compare(Operator op, const Value& a, const Value& b, Budget& budget) {
  switch (op) {
  case Operator::equal:
  case Operator::notEqual:
    return isEqual(a, b, budget) == (op == Operator::equal);
  case Operator::less:
  case Operator::lessEqual:
    return isLess(a, b, budget) || (op == Operator::lessEqual && isEqual(a, b, budget));
  case Operator::greater:
  case Operator::greaterEqual:
    return isLess(b, a, budget) || (op == Operator::greaterEqual && isEqual(a, b, budget));
  default:
    return contains(b, a, budget) == (op == Operator::in);
  }
}

Value compute(Operator op, Value a, const Value& b, Budget& budget) {
  if (op == Operator::concatenate)
    return join(std::move(a), b, Flavor::plain, budget);
  if (a.isNumber() && b.isNumber())
    return computeNumber(op, a, b);
  if (op == Operator::add && a.is(Kind::string) && b.is(Kind::string))
    return addStrings(std::move(a), b, budget);
  if (op == Operator::add && areLikeLists(a, b)) {
    budget.spend(2 * (a.items().size() + b.items().size()));
    Items items = a.items();
    items.insert(items.end(), b.items().begin(), b.items().end());
    return Value(std::move(items), a.flavor());
  }
  if (op == Operator::multiply && (a.isWhole() || b.isWhole()))
    return a.isWhole() ? repeat(b, a.integer(), budget) : repeat(a, b.integer(), budget);
  if (op == Operator::modulo && a.is(Kind::string)) {
    budget.spend(a.text().size());
    return Value(formatPercent(
        a.text(), b.flavor() == Flavor::tuple ? std::span(b.items()) : std::span(&b, 1), budget));
  }
  refusePair(op == Operator::add ? "add" : "do arithmetic on", a, b);
}

} // namespace ingot::jinja
