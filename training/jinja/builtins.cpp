// Calls, and the global functions.

#include "training/jinja/builtins.h"

#include "runtime/base/unicode.h"
#include "training/jinja/operators.h"
#include "training/jinja/print.h"

#include <ctime>

namespace ingot::jinja {

namespace {

Value range(const Value& /*subject*/, const Call& call) {
  // The limit of Jinja's sandbox.
  constexpr size_t kMaxRange = 100000;
  const auto [first, second, third] = call.bind("", "", "");
  const int64_t stop = (second.isAbsent() ? first : second).integer();
  const int64_t step = integerOr(third, 1);
  if (step == 0)
    refuse("a range's step cannot be zero");
  Items numbers;
  for (int64_t at = second.isAbsent() ? 0 : first.integer(); step > 0 ? at < stop : at > stop;) {
    if (numbers.size() == kMaxRange)
      refuse("a range has more than the limit of {} numbers", kMaxRange);
    numbers.emplace_back(at);
    if (__builtin_add_overflow(at, step, &at))
      break;
  }
  call.budget.spend(2 * numbers.size());
  return Value(std::move(numbers), Flavor::view);
}

template <Kind kind> Value mapping(const Value& /*subject*/, const Call& call) {
  if (call.positional.size() > 1)
    refuse("{} takes one mapping, and keywords", call.name);
  Entries entries;
  for (const Value& first : call.positional) {
    if (first.is(Kind::dict)) {
      call.budget.spend(4 * first.entries().size());
      entries = first.entries();
      continue;
    }
    for (const Value& pair : first.items()) {
      if (pair.items().size() != 2)
        refuse("{} takes a list of pairs", call.name);
      setEntry(entries, pair.items()[0], pair.items()[1], call.budget);
    }
  }
  for (const auto& [key, value] : call.keywords)
    setEntry(entries, key, value, call.budget);
  return Value(std::move(entries), kind);
}

Value raiseException(const Value& /*subject*/, const Call& call) {
  const auto [message] = call.bind("message");
  refuse("{:.500}", printable(stringOf(message, call.budget).view()));
}

/// The date is pinned, or a resumed run would learn other text. It is the one that Llama 3.1's
/// template falls back on: Friday, 26 July 2024.
Value strftimeNow(const Value& /*subject*/, const Call& call) {
  const auto [format] = call.bind("format");
  std::tm date = {};
  date.tm_year = 2024 - 1900;
  date.tm_mon = 6;
  date.tm_mday = 26;
  date.tm_wday = 5;
  date.tm_yday = 207;
  Text result;
  std::string_view rest = format.view();
  for (size_t at = 0; (at = rest.find('%')) < rest.size();) {
    result.append(format.text(), rest.substr(0, at));
    const std::string field(rest.substr(at, rest.substr(at).starts_with("%-") ? 3 : 2));
    rest.remove_prefix(at + field.size());
    std::array<char, 64> written = {};
    if (field == "%z" || field == "%Z")
      continue;
    if (field.size() < 2 ||
        std::string_view("aAbBcCdDeFHIjmMpRSTuUwWxXyY%").find(field.back()) == std::string::npos)
      refuse("the date format '{}' is not supported", printable(field));
    call.budget.spend(4);
    result.append(
        {written.data(), std::strftime(written.data(), written.size(), field.c_str(), &date)});
  }
  result.append(format.text(), rest);
  return Value(std::move(result));
}

constexpr Builtin kGlobals[] = {
    {"dict", mapping<Kind::dict>},       {"namespace", mapping<Kind::nameSpace>},
    {"raise_exception", raiseException}, {"range", range},
    {"strftime_now", strftimeNow},
};

size_t bytesOf(const Value& value) { return value.is(Kind::string) ? value.text().footprint() : 0; }

} // namespace

void Call::bindTo(std::span<const std::string_view> names, std::span<Value> values) const {
  if (positional.size() > names.size())
    refuse("{} takes at most {} arguments, not {}", name, names.size(), positional.size());
  std::ranges::copy(positional, values.begin());
  budget.spend(names.size() * (1 + keywords.size()) / 4);
  for (const auto& [key, value] : keywords) {
    const size_t place = std::ranges::find(names, key.view()) - names.begin();
    if (place == names.size() || !values[place].isAbsent())
      refuse("{} has no argument '{:.100}', or gets it twice", name, key.view());
    values[place] = value;
  }
}

Function findIn(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found == table.end() ? nullptr : found->function;
}

std::span<const Builtin> globalFunctions() { return kGlobals; }

Value invoke(Function function, const Value& subject, const Call& call) {
  Value result = function(subject, call);
  size_t bytes = bytesOf(subject) + bytesOf(result);
  for (const Value& argument : call.positional)
    bytes += bytesOf(argument);
  call.budget.spendOnBytes(bytes);
  return result;
}

} // namespace ingot::jinja
