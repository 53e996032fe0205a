// Jinja's filters of strings and numbers, with transformers' `tojson`.

#include "training/jinja/builtins.h"
#include "training/jinja/operators.h"
#include "training/jinja/print.h"
#include "training/jinja/strings.h"

#include <charconv>
#include <cmath>

namespace ingot::jinja {

namespace {

Value orDefault(const Value& subject, const Call& call) {
  const auto [fallback, replacesFalse] = call.bind("default_value", "boolean");
  if (!subject.is(Kind::undefined) && (!replacesFalse.isTrue() || subject.isTrue()))
    return subject;
  return fallback.isAbsent() ? Value(Text()) : fallback;
}

Value toString(const Value& subject, const Call& call) {
  call.bind();
  return stringOf(subject, call.budget);
}

/// The filters that are a string's method of the same name.
Value asMethod(const Value& subject, const Call& call) {
  const Value text = stringOf(subject, call.budget);
  return methodNamed(text, call.name == "trim" ? "strip" : call.name)(text, call);
}

Value replaced(const Value& subject, const Call& call) {
  const auto [old, replacement, count] = call.bind("old", "new", "count");
  Budget& budget = call.budget;
  return Value(replace(stringOf(subject, budget).text(), stringOf(old, budget).view(),
                       stringOf(replacement, budget).text(), integerOr(count, -1), budget));
}

/// Unlike the method, the filter starts a word only after a space, a hyphen or a bracket.
Value title(const Value& subject, const Call& call) {
  const Value text = toString(subject, call);
  call.budget.spend(4 * text.text().size());
  Text result;
  for (std::string_view rest = text.view(); !rest.empty();) {
    const size_t length = std::min(rest.find_first_of("-({[< \t\n\v\f\r"), rest.size() - 1) + 1;
    result.append(changeCase(text.text().slice(rest.substr(0, length)), Casing::capitalized));
    rest.remove_prefix(length);
  }
  return Value(std::move(result));
}

Value markSafe(const Value& subject, const Call& call) {
  return Value(toString(subject, call).text(), Flavor::markup);
}

Value escaped(const Value& subject, const Call& call) {
  return subject.flavor() == Flavor::markup
             ? subject
             : Value(escapeMarkup(toString(subject, call).text()), Flavor::markup);
}

Value formatted(const Value& subject, const Call& call) {
  if (!call.keywords.empty())
    refuse("format with keywords is not supported");
  return compute(Operator::modulo, stringOf(subject, call.budget),
                 Value(call.positional, Flavor::tuple), call.budget);
}

/// A string as it is, and a number as so many spaces.
Value indentOf(const Value& width, Budget& budget) {
  return width.is(Kind::string)
             ? width
             : compute(Operator::multiply, Value::string(" "), Value(width.integer()), budget);
}

Value indented(const Value& subject, const Call& call) {
  const auto [width, indentsFirst, indentsBlank] = call.bind("width", "first", "blank");
  const Value indent = indentOf(width.isAbsent() ? Value(int64_t{4}) : width, call.budget);
  Text text = subject.text();
  text.append("\n");
  Text result;
  bool isFirst = true;
  for (const std::string_view line : splitLines(text.view(), /*keepsEnds=*/false)) {
    call.budget.spend(1);
    result.append(isFirst ? "" : "\n");
    if (std::exchange(isFirst, false) ? indentsFirst.isTrue()
                                      : indentsBlank.isTrue() || !line.empty())
      print(indent, result, call.budget);
    result.append(text, line);
  }
  return Value(std::move(result));
}

Value json(const Value& subject, const Call& call) {
  const auto [isAscii, indent, separators, sortsKeys] =
      call.bind("ensure_ascii", "indent", "separators", "sort_keys");
  JsonStyle style = {.isAscii = isAscii.isTrue(), .sortsKeys = sortsKeys.isTrue()};
  if (isGiven(indent)) {
    style.indent = indentOf(indent, call.budget).view();
    style.itemSeparator = ",";
  }
  if (isGiven(separators)) {
    if (separators.items().size() != 2)
      refuse("tojson takes two separators");
    style.itemSeparator = separators.items()[0].view();
    style.keySeparator = separators.items()[1].view();
  }
  return Value(toJson(subject, style, call.budget));
}

template <class Number> std::optional<Number> parseNumber(std::string_view text) {
  text = strip(text, Side::both);
  text.remove_prefix(text.starts_with('+') ? 1 : 0);
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

std::optional<double> realOf(const Value& subject) {
  if (subject.isNumber() || subject.is(Kind::undefined))
    return subject.real();
  return subject.is(Kind::string) ? parseNumber<double>(subject.view()) : std::nullopt;
}

Value toReal(const Value& subject, const Call& call) {
  const auto [fallback] = call.bind("default");
  const std::optional<double> number = realOf(subject);
  return number || fallback.isAbsent() ? Value(number.value_or(0)) : fallback;
}

Value toInteger(const Value& subject, const Call& call) {
  const auto [fallback] = call.bind("default");
  if (subject.isWhole())
    return Value(subject.integer());
  if (const auto whole =
          subject.is(Kind::string) ? parseNumber<int64_t>(subject.view()) : std::nullopt)
    return Value(*whole);
  const std::optional<double> number = realOf(subject);
  if (!number || !std::isfinite(*number))
    return fallback.isAbsent() ? Value(int64_t{0}) : fallback;
  if (std::abs(*number) >= 0x1p63)
    refuse("integers beyond 64 bits are not supported");
  return Value(static_cast<int64_t>(*number));
}

Value absolute(const Value& subject, const Call& call) {
  call.bind();
  return compute(Operator::multiply, subject, Value(int64_t{subject.real() < 0 ? -1 : 1}),
                 call.budget);
}

constexpr Builtin kFilters[] = {
    {"abs", absolute},    {"capitalize", asMethod}, {"d", orDefault},    {"default", orDefault},
    {"e", escaped},       {"escape", escaped},      {"float", toReal},   {"format", formatted},
    {"indent", indented}, {"int", toInteger},       {"lower", asMethod}, {"replace", replaced},
    {"safe", markSafe},   {"string", toString},     {"title", title},    {"tojson", json},
    {"trim", asMethod},   {"upper", asMethod},
};

} // namespace

Function filterNamed(std::string_view name) {
  for (const std::span<const Builtin> table :
       {std::span<const Builtin>(kFilters), sequenceFilters()}) {
    if (const Function filter = findIn(table, name))
      return filter;
  }
  refuse("the filter '{:.100}' is not supported", name);
}

} // namespace ingot::jinja
