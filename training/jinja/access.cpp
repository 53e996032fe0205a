// Attributes, subscripts, slices and iteration.

#include "training/jinja/builtins.h"
#include "training/jinja/operators.h"
#include "training/jinja/strings.h"

namespace ingot::jinja {

namespace {

Value loopAttribute(const Loop& loop, const Value& name) {
  const Items& items = loop.items.items();
  const int64_t index = loop.index;
  const int64_t left = std::ssize(items) - 1 - index;
  const std::string_view key = name.view();
  if (key == "first" || key == "last")
    return Value((key == "first" ? index : left) == 0);
  if (key == "index0" || key == "index")
    return Value(index + (key == "index" ? 1 : 0));
  if (key == "revindex0" || key == "revindex")
    return Value(left + (key == "revindex" ? 1 : 0));
  if (key == "depth0" || key == "depth")
    return Value(int64_t{key == "depth" ? 1 : 0});
  if (key == "length")
    return Value(index + left + 1);
  if (key == "previtem" && index > 0)
    return items[index - 1];
  return key == "nextitem" && left > 0 ? items[index + 1] : Value::undefined(name);
}

Value stringSlice(const Value& string, int64_t start, int64_t stop) {
  const std::string_view rest = string.view().substr(offsetOfCharacter(string.view(), start));
  return Value(string.text().slice(rest.substr(0, offsetOfCharacter(rest, stop - start))));
}

int64_t sizeOfSequence(const Value& sequence, Budget& budget) {
  if (!sequence.is(Kind::string))
    return std::ssize(sequence.items());
  budget.spendOnBytes(sequence.text().footprint());
  return countCharacters(sequence.view());
}

} // namespace

const Value* findEntry(const Value& mapping, const Value& key, Budget& budget) {
  if (key.is(Kind::string)) {
    budget.spendOnBytes(mapping.entries().size() * (key.text().size() + 4));
    return mapping.find(key.view());
  }
  for (const auto& [other, value] : mapping.entries()) {
    if (isEqual(key, other, budget))
      return &value;
  }
  return nullptr;
}

void setEntry(Entries& entries, const Value& key, Value value, Budget& budget) {
  budget.spend(4);
  for (auto& [other, held] : entries) {
    if (isEqual(key, other, budget)) {
      held = std::move(value);
      return;
    }
  }
  entries.emplace_back(key, std::move(value));
}

Value attributeOf(const Value& object, const Value& name, Budget& budget) {
  if (object.is(Kind::undefined))
    object.refuseAs("an object");
  if (object.is(Kind::loop))
    return loopAttribute(object.loop(), name);
  if (const Access access = accessTo(object.kind(), name.view()); access != Access::none)
    return access == Access::allowed ? Value::callable(Kind::method, 0) : Value::undefined(name);
  const bool hasEntries = object.is(Kind::dict) || object.is(Kind::nameSpace);
  const Value* entry = hasEntries ? findEntry(object, name, budget) : nullptr;
  return entry ? *entry : Value::undefined(name);
}

Value subscriptOf(const Value& object, const Value& key, Budget& budget) {
  if (object.is(Kind::undefined))
    object.refuseAs("an object");
  if (const Value* entry = object.is(Kind::dict) ? findEntry(object, key, budget) : nullptr)
    return *entry;
  if (key.is(Kind::string))
    return attributeOf(object, key, budget);
  const bool isSequence = object.is(Kind::string) || object.is(Kind::list);
  if (!key.isWhole() || !isSequence || object.flavor() == Flavor::generator)
    return Value::undefined();
  const int64_t size = sizeOfSequence(object, budget);
  const int64_t index = key.integer() + (key.integer() < 0 ? size : 0);
  if (index < 0 || index >= size)
    return Value::undefined();
  return object.is(Kind::list) ? object.items()[index] : stringSlice(object, index, index + 1);
}

Value sliceOf(const Value& object, const Value& start, const Value& stop, const Value& step,
              Budget& budget) {
  const int64_t size = sizeOfSequence(object, budget);
  const int64_t stride = step.is(Kind::none) ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0)
    refuse("a slice's step cannot be zero");
  const int64_t least = stride > 0 ? 0 : -1;
  const auto boundOf = [&](const Value& bound, bool isLow) {
    if (bound.is(Kind::none))
      return isLow ? least : least + size;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? size : 0), least, least + size);
  };
  const int64_t begin = boundOf(start, stride > 0);
  const int64_t end = boundOf(stop, stride < 0);
  if (object.is(Kind::string) && stride == 1)
    return stringSlice(object, begin, std::max(begin, end));
  const Value all = itemsOf(object, budget);
  Items items;
  for (int64_t at = begin; stride > 0 ? at < end : at > end; at += stride)
    items.push_back(all.items()[at]);
  budget.spend(2 * items.size());
  if (object.is(Kind::list))
    return Value(std::move(items), object.flavor());
  Text text;
  for (const Value& character : items)
    text.append(character.text());
  return Value(std::move(text));
}

Value itemsOf(const Value& value, Budget& budget) {
  if (value.is(Kind::list))
    return value;
  if (value.is(Kind::string))
    return listOfPieces(value.text(), splitCharacters(value.view()), budget);
  Items keys;
  if (value.is(Kind::dict)) {
    budget.spend(2 * value.entries().size());
    for (const auto& entry : value.entries())
      keys.push_back(entry.first);
  } else if (!value.is(Kind::undefined)) {
    value.refuseAs("something to iterate over");
  }
  return Value(std::move(keys));
}

Value listOfPieces(const Text& text, const std::vector<std::string_view>& pieces, Budget& budget,
                   Flavor flavor) {
  constexpr size_t kStepsPerString = 8;
  budget.spend(kStepsPerString * pieces.size());
  Items items;
  items.reserve(pieces.size());
  for (const std::string_view piece : pieces)
    items.emplace_back(text.slice(piece));
  return Value(std::move(items), flavor);
}

} // namespace ingot::jinja
