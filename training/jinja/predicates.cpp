// Jinja's tests: `value is string`.

#include "training/jinja/builtins.h"
#include "training/jinja/operators.h"

namespace ingot::jinja {

namespace {

template <Kind... kinds> Value isKind(const Value& subject, const Call& call) {
  call.bind();
  return Value((subject.is(kinds) || ...));
}

template <bool truth> Value isBoolean(const Value& subject, const Call& call) {
  call.bind();
  return Value(subject.is(Kind::boolean) && subject.isTrue() == truth);
}

Value isDefined(const Value& subject, const Call& call) {
  return Value(!isKind<Kind::undefined>(subject, call).isTrue());
}

Value isSequence(const Value& subject, const Call& call) {
  return Value(
      isKind<Kind::undefined, Kind::string, Kind::list, Kind::dict>(subject, call).isTrue() &&
      subject.flavor() != Flavor::generator);
}

Value otherOf(const Call& call) {
  const auto [other] = call.bind("other");
  if (other.isAbsent())
    refuse("the test {} needs an argument", call.name);
  return other;
}

template <Operator op> Value compares(const Value& subject, const Call& call) {
  return Value(compare(op, subject, otherOf(call), call.budget));
}

Value isSameAs(const Value& subject, const Call& call) {
  const Value other = otherOf(call);
  if (subject.kind() != other.kind())
    return Value(false);
  if (!subject.is(Kind::none) && !subject.is(Kind::boolean))
    refuse("sameas is supported only for none, true and false");
  return Value(isEqual(subject, other, call.budget));
}

template <bool isOdd> Value hasParity(const Value& subject, const Call& call) {
  call.bind();
  return Value((subject.integer() % 2 != 0) == isOdd);
}

Value isDivisibleBy(const Value& subject, const Call& call) {
  return Value(compute(Operator::modulo, subject, otherOf(call), call.budget).real() == 0);
}

constexpr Builtin kTests[] = {
    {"defined", isDefined},
    {"undefined", isKind<Kind::undefined>},
    {"none", isKind<Kind::none>},
    {"boolean", isKind<Kind::boolean>},
    {"true", isBoolean<true>},
    {"false", isBoolean<false>},
    {"integer", isKind<Kind::integer>},
    {"float", isKind<Kind::real>},
    {"number", isKind<Kind::boolean, Kind::integer, Kind::real>},
    {"string", isKind<Kind::string>},
    {"mapping", isKind<Kind::dict>},
    {"sequence", isSequence},
    {"iterable", isKind<Kind::undefined, Kind::string, Kind::list, Kind::dict, Kind::loop>},
    {"callable", isKind<Kind::undefined, Kind::macro, Kind::function, Kind::method, Kind::loop>},
    {"odd", hasParity<true>},
    {"even", hasParity<false>},
    {"divisibleby", isDivisibleBy},
    {"sameas", isSameAs},
    {"in", compares<Operator::in>},
    {"==", compares<Operator::equal>},
    {"eq", compares<Operator::equal>},
    {"equalto", compares<Operator::equal>},
    {"!=", compares<Operator::notEqual>},
    {"ne", compares<Operator::notEqual>},
    {"<", compares<Operator::less>},
    {"lt", compares<Operator::less>},
    {"lessthan", compares<Operator::less>},
    {"<=", compares<Operator::lessEqual>},
    {"le", compares<Operator::lessEqual>},
    {">", compares<Operator::greater>},
    {"gt", compares<Operator::greater>},
    {"greaterthan", compares<Operator::greater>},
    {">=", compares<Operator::greaterEqual>},
    {"ge", compares<Operator::greaterEqual>},
};

} // namespace

Function testNamed(std::string_view name) {
  if (const Function test = findIn(kTests, name))
    return test;
  refuse("the test '{:.100}' is not supported", name);
}

} // namespace ingot::jinja
