// Jinja's filters that take a list, a mapping or a string item by item.

#include "training/jinja/builtins.h"
#include "training/jinja/operators.h"
#include "training/jinja/print.h"
#include "training/jinja/strings.h"

#include <charconv>

namespace ingot::jinja {

namespace {

Items copyOfItems(const Value& subject, Budget& budget) {
  const Value all = itemsOf(subject, budget);
  budget.spend(2 * all.items().size());
  return all.items();
}

/// Follows an `attribute` argument, such as "function.name" or "0".
Value follow(Value item, const Value& path, Budget& budget) {
  if (!isGiven(path))
    return item;
  if (!path.is(Kind::string))
    return subscriptOf(item, path, budget);
  budget.spendOnBytes(path.text().size());
  const std::vector<std::string_view> keys = split(path.view(), ".", -1, Side::left);
  for (const std::string_view key : keys) {
    budget.spend(2);
    int64_t index = 0;
    if (!key.empty() && std::from_chars(key.begin(), key.end(), index).ptr == key.end())
      item = subscriptOf(item, Value(index), budget);
    else
      item = subscriptOf(item, keys.size() == 1 ? path : Value::string(key), budget);
  }
  return item;
}

/// Each item after the key that it is ordered by.
Entries withKeys(const Items& items, const Value& path, const Value& keepsCase, Budget& budget) {
  Entries keyed;
  for (const Value& item : items) {
    Value key = follow(item, path, budget);
    if (key.is(Kind::string) && !keepsCase.isTrue()) {
      budget.spend(4 + key.text().size());
      key = Value(changeCase(key.text(), Casing::lower));
    }
    keyed.emplace_back(std::move(key), item);
  }
  return keyed;
}

Value sortedBy(const Entries& keyed, bool isReversed, Budget& budget) {
  Items items;
  for (auto& entry : sortedByKey(keyed, isReversed, budget))
    items.push_back(std::move(entry.second));
  return Value(std::move(items));
}

Value pairsOf(const Value& subject, Budget& budget) {
  return methodNamed(subject, "items")(subject, {"items", budget});
}

Value sorted(const Value& subject, const Call& call) {
  const auto [isReversed, keepsCase, path] = call.bind("reverse", "case_sensitive", "attribute");
  return sortedBy(withKeys(copyOfItems(subject, call.budget), path, keepsCase, call.budget),
                  isReversed.isTrue(), call.budget);
}

Value sortedMapping(const Value& subject, const Call& call) {
  const auto [keepsCase, by, isReversed] = call.bind("case_sensitive", "by", "reverse");
  const Value place(int64_t{optionalText(by) == "value" ? 1 : 0});
  return sortedBy(withKeys(pairsOf(subject, call.budget).items(), place, keepsCase, call.budget),
                  isReversed.isTrue(), call.budget);
}

template <bool isLargest> Value extreme(const Value& subject, const Call& call) {
  const auto [keepsCase, path] = call.bind("case_sensitive", "attribute");
  const Value all =
      sortedBy(withKeys(copyOfItems(subject, call.budget), path, keepsCase, call.budget), isLargest,
               call.budget);
  return all.isTrue() ? all.items().front() : Value::undefined();
}

Value unique(const Value& subject, const Call& call) {
  const auto [keepsCase, path] = call.bind("case_sensitive", "attribute");
  Entries seen;
  Items items;
  for (const auto& [key, item] :
       withKeys(copyOfItems(subject, call.budget), path, keepsCase, call.budget)) {
    setEntry(seen, key, item, call.budget);
    if (seen.size() > items.size())
      items.push_back(item);
  }
  return Value(std::move(items), Flavor::generator);
}

Value pairs(const Value& subject, const Call& call) {
  call.bind();
  return Value(subject.is(Kind::undefined) ? Items() : pairsOf(subject, call.budget).items(),
               Flavor::generator);
}

Value length(const Value& subject, const Call& call) {
  call.bind();
  if (subject.is(Kind::string))
    return Value(countCharacters(subject.view()));
  if (subject.is(Kind::dict))
    return Value(int64_t{std::ssize(subject.entries())});
  if (subject.flavor() == Flavor::generator)
    subject.refuseAs("a list");
  return Value(subject.is(Kind::undefined) ? 0 : int64_t{std::ssize(subject.items())});
}

Value list(const Value& subject, const Call& call) {
  call.bind();
  return Value(copyOfItems(subject, call.budget));
}

template <bool isLast> Value edge(const Value& subject, const Call& call) {
  call.bind();
  const Value all = itemsOf(subject, call.budget);
  if (all.items().empty())
    return Value::undefined();
  return isLast ? all.items().back() : all.items().front();
}

Value reversed(const Value& subject, const Call& call) {
  call.bind();
  if (subject.is(Kind::string))
    return sliceOf(subject, Value::none(), Value::none(), Value(int64_t{-1}), call.budget);
  Items items = copyOfItems(subject, call.budget);
  std::ranges::reverse(items);
  return Value(std::move(items), Flavor::generator);
}

Value joined(const Value& subject, const Call& call) {
  const auto [separator, path] = call.bind("d", "attribute");
  Text text;
  bool isFirst = true;
  for (const Value& item : copyOfItems(subject, call.budget)) {
    if (!std::exchange(isFirst, false))
      print(separator, text, call.budget);
    print(follow(item, path, call.budget), text, call.budget);
  }
  return Value(std::move(text));
}

Value sum(const Value& subject, const Call& call) {
  const auto [path, start] = call.bind("attribute", "start");
  Value total = start.isAbsent() ? Value(int64_t{0}) : start;
  for (const Value& item : copyOfItems(subject, call.budget))
    total = compute(Operator::add, total, follow(item, path, call.budget), call.budget);
  return total;
}

/// The call of the filter or test that the positional argument at `place` names, with the
/// arguments after that.
Call innerCall(const Call& call, size_t place) {
  return {call.positional[place].view(), call.budget,
          Items(call.positional.begin() + place + 1, call.positional.end()), call.keywords};
}

/// Jinja takes any false value, such as none, for an empty list here.
Items itemsIfAny(const Value& subject, Budget& budget) {
  return subject.isTrue() ? copyOfItems(subject, budget) : Items();
}

Value mapped(const Value& subject, const Call& call) {
  Items items = itemsIfAny(subject, call.budget);
  if (call.positional.empty()) {
    const auto [path, fallback] = call.bind("attribute", "default");
    if (path.isAbsent())
      refuse("map needs a filter or an attribute");
    for (Value& item : items) {
      item = follow(item, path, call.budget);
      if (item.is(Kind::undefined) && isGiven(fallback))
        item = fallback;
    }
  } else {
    const Call inner = innerCall(call, 0);
    const Function filter = filterNamed(inner.name);
    if (filter == mapped)
      refuse("map within map is not supported");
    call.budget.spend((8 + call.positional.size()) * items.size());
    for (Value& item : items)
      item = invoke(filter, item, inner);
  }
  return Value(std::move(items), Flavor::generator);
}

template <bool keeps, bool byAttribute> Value selected(const Value& subject, const Call& call) {
  constexpr size_t kPlace = byAttribute ? 1 : 0;
  if (byAttribute && call.positional.empty())
    refuse("{} needs an attribute", call.name);
  const bool hasTest = call.positional.size() > kPlace;
  const Call inner = hasTest ? innerCall(call, kPlace) : call;
  const Function test = hasTest ? testNamed(inner.name) : nullptr;
  Items items = itemsIfAny(subject, call.budget);
  std::erase_if(items, [&](const Value& item) {
    const Value tested = byAttribute ? follow(item, call.positional.front(), call.budget) : item;
    return (test ? test(tested, inner) : tested).isTrue() != keeps;
  });
  return Value(std::move(items), Flavor::generator);
}

constexpr Builtin kFilters[] = {
    {"count", length},
    {"dictsort", sortedMapping},
    {"first", edge<false>},
    {"items", pairs},
    {"join", joined},
    {"last", edge<true>},
    {"length", length},
    {"list", list},
    {"map", mapped},
    {"max", extreme<true>},
    {"min", extreme<false>},
    {"reject", selected<false, false>},
    {"rejectattr", selected<false, true>},
    {"reverse", reversed},
    {"select", selected<true, false>},
    {"selectattr", selected<true, true>},
    {"sort", sorted},
    {"sum", sum},
    {"unique", unique},
};

} // namespace

std::span<const Builtin> sequenceFilters() { return kFilters; }

} // namespace ingot::jinja
