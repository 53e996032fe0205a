// The methods of Python's strings, lists and mappings that change nothing.

#include "training/jinja/builtins.h"
#include "training/jinja/operators.h"
#include "training/jinja/print.h"
#include "training/jinja/strings.h"

namespace ingot::jinja {

namespace {

template <Side side> Value stripped(const Value& subject, const Call& call) {
  const auto [characters] = call.bind("");
  const std::string_view rest = strip(subject.view(), side, optionalText(characters));
  return rest.size() == subject.text().size() ? subject
                                              : Value(subject.text().slice(rest), subject.flavor());
}

template <Side from> Value pieces(const Value& subject, const Call& call) {
  const auto [separator, cuts] = call.bind("sep", "maxsplit");
  return listOfPieces(subject.text(),
                      split(subject.view(), optionalText(separator), integerOr(cuts, -1), from),
                      call.budget);
}

Value lines(const Value& subject, const Call& call) {
  const auto [keepsEnds] = call.bind("keepends");
  return listOfPieces(subject.text(), splitLines(subject.view(), keepsEnds.isTrue()), call.budget);
}

template <Side from> Value partition(const Value& subject, const Call& call) {
  const auto [separator] = call.bind("");
  const std::string_view text = subject.view();
  std::vector<std::string_view> parts = split(text, separator.view(), 1, from);
  if (parts.size() == 2)
    parts.insert(parts.begin() + 1, text.substr(parts[0].size(), separator.text().size()));
  else
    parts.insert(from == Side::left ? parts.end() : parts.begin(), 2, text.substr(0, 0));
  return listOfPieces(subject.text(), parts, call.budget, Flavor::tuple);
}

bool hasAffix(std::string_view text, std::string_view affix, Side side) {
  return side == Side::left ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side side> Value hasAnyAffix(const Value& subject, const Call& call) {
  const auto [affixes] = call.bind("");
  const auto matches = [&](const Value& affix) {
    call.budget.spend(1);
    call.budget.spendOnBytes(affix.text().size());
    return hasAffix(subject.view(), affix.view(), side);
  };
  return Value(affixes.flavor() == Flavor::tuple ? std::ranges::any_of(affixes.items(), matches)
                                                 : matches(affixes));
}

template <Side side> Value withoutAffix(const Value& subject, const Call& call) {
  const auto [affix] = call.bind("");
  const std::string_view text = subject.view();
  const size_t size = hasAffix(text, affix.view(), side) ? affix.text().size() : 0;
  return Value(
      subject.text().slice(text.substr(side == Side::left ? size : 0, text.size() - size)));
}

template <Side from> Value position(const Value& subject, const Call& call) {
  const auto [part] = call.bind("");
  const std::vector<std::string_view> parts = split(subject.view(), part.view(), 1, from);
  if (parts.size() == 1 && call.name.ends_with("index"))
    refuse("the substring is not found");
  return Value(parts.size() == 1 ? int64_t{-1} : countCharacters(parts.front()));
}

Value countParts(const Value& subject, const Call& call) {
  const auto [part] = call.bind("");
  return Value(int64_t{std::ssize(split(subject.view(), part.view(), -1, Side::left))} - 1);
}

template <Casing casing> Value cased(const Value& subject, const Call& call) {
  call.bind();
  call.budget.spend(subject.text().size());
  return Value(changeCase(subject.text(), casing));
}

Value replaced(const Value& subject, const Call& call) {
  const auto [old, replacement, count] = call.bind("old", "new", "count");
  return Value(
      replace(subject.text(), old.view(), replacement.text(), integerOr(count, -1), call.budget));
}

Value joined(const Value& subject, const Call& call) {
  const auto [list] = call.bind("");
  const Value all = itemsOf(list, call.budget);
  call.budget.spend(all.items().size());
  Text text;
  for (const Value& item : all.items()) {
    if (&item != &all.items().front())
      print(subject, text, call.budget);
    if (!item.is(Kind::string))
      item.refuseAs("a string");
    print(item, text, call.budget);
  }
  return Value(std::move(text));
}

Value formatted(const Value& subject, const Call& call) {
  return Value(formatBraces(subject.text(), call.positional, Value(call.keywords), call.budget));
}

Value isBlank(const Value& subject, const Call& call) {
  call.bind();
  return Value(subject.isTrue() && strip(subject.view(), Side::left).empty());
}

Value isDigits(const Value& subject, const Call& call) {
  call.bind();
  return Value(subject.isTrue() && strip(subject.view(), Side::left, "0123456789").empty());
}

Value get(const Value& subject, const Call& call) {
  const auto [key, fallback] = call.bind("", "");
  if (const Value* entry = findEntry(subject, key, call.budget))
    return *entry;
  return fallback.isAbsent() ? Value::none() : fallback;
}

/// `keys`, `values` and `items`
Value viewOf(const Value& subject, const Call& call) {
  call.bind();
  call.budget.spend(8 * subject.entries().size());
  Items items;
  for (const auto& [key, value] : subject.entries()) {
    if (call.name == "items")
      items.emplace_back(Items{key, value}, Flavor::tuple);
    else
      items.push_back(call.name == "keys" ? key : value);
  }
  return Value(std::move(items), Flavor::view);
}

Value copy(const Value& subject, const Call& call) {
  call.bind();
  return subject;
}

Value countItems(const Value& subject, const Call& call) {
  const Value wanted = call.bind("").front();
  return Value(int64_t{std::ranges::count_if(
      subject.items(), [&](const Value& item) { return isEqual(item, wanted, call.budget); })});
}

Value indexOfItem(const Value& subject, const Call& call) {
  const Value wanted = call.bind("").front();
  const auto found = std::ranges::find_if(
      subject.items(), [&](const Value& item) { return isEqual(item, wanted, call.budget); });
  if (found == subject.items().end())
    refuse("the item is not in the list");
  return Value(int64_t{found - subject.items().begin()});
}

Value cycle(const Value& subject, const Call& call) {
  if (call.positional.empty())
    refuse("cycle needs arguments");
  return call.positional[subject.loop().index % call.positional.size()];
}

constexpr Builtin kStringMethods[] = {
    {"strip", stripped<Side::both>},
    {"lstrip", stripped<Side::left>},
    {"rstrip", stripped<Side::right>},
    {"split", pieces<Side::left>},
    {"rsplit", pieces<Side::right>},
    {"splitlines", lines},
    {"partition", partition<Side::left>},
    {"rpartition", partition<Side::right>},
    {"startswith", hasAnyAffix<Side::left>},
    {"endswith", hasAnyAffix<Side::right>},
    {"removeprefix", withoutAffix<Side::left>},
    {"removesuffix", withoutAffix<Side::right>},
    {"find", position<Side::left>},
    {"rfind", position<Side::right>},
    {"index", position<Side::left>},
    {"rindex", position<Side::right>},
    {"count", countParts},
    {"lower", cased<Casing::lower>},
    {"upper", cased<Casing::upper>},
    {"capitalize", cased<Casing::capitalized>},
    {"title", cased<Casing::title>},
    {"replace", replaced},
    {"join", joined},
    {"format", formatted},
    {"isspace", isBlank},
    {"isdigit", isDigits},
};
constexpr Builtin kMappingMethods[] = {
    {"get", get}, {"items", viewOf}, {"keys", viewOf}, {"values", viewOf}, {"copy", copy}};
constexpr Builtin kListMethods[] = {{"count", countItems}, {"index", indexOfItem}, {"copy", copy}};
constexpr Builtin kLoopMethods[] = {{"cycle", cycle}};

std::span<const Builtin> methodsOf(Kind kind) {
  switch (kind) {
  case Kind::string:
    return kStringMethods;
  case Kind::dict:
    return kMappingMethods;
  case Kind::list:
    return kListMethods;
  case Kind::loop:
    return kLoopMethods;
  default:
    return {};
  }
}

} // namespace

Function methodNamed(const Value& subject, std::string_view name) {
  if (subject.is(Kind::undefined))
    subject.refuseAs("an object");
  if (const Function method = findIn(methodsOf(subject.kind()), name))
    return method;
  refuse("the method '{:.100}' of {} is not supported", name, subject.typeName());
}

Access accessTo(Kind kind, std::string_view name) {
  if (findIn(methodsOf(kind), name))
    return Access::allowed;
  const bool mutates = name == "pop" || name == "update" || name == "clear" || name == "popitem" ||
                       name == "setdefault";
  return kind == Kind::dict && mutates ? Access::hidden : Access::none;
}

} // namespace ingot::jinja
