#include "training/jinja/value.h"

#include "runtime/base/refuse.h"

#include <array>

namespace ingot::jinja {

namespace {

/// Printing, comparing and destroying a value recurse. This is more than a record's JSON may nest.
constexpr int kMaxDepth = 160;

} // namespace

Value::Value(Text text, Flavor flavor)
    : kind_(Kind::string), flavor_(flavor), object_(std::make_shared<Text>(std::move(text))) {}

Value::Value(Items items, Flavor flavor) : kind_(Kind::list), flavor_(flavor) {
  for (const Value& item : items)
    hold(item);
  object_ = std::make_shared<Items>(std::move(items));
}

Value::Value(Entries entries, Kind kind) : kind_(kind) {
  for (const auto& [key, value] : entries) {
    hold(key);
    hold(value);
  }
  object_ = std::make_shared<Entries>(std::move(entries));
}

Value Value::string(std::string_view bytes, Source source) { return Value(Text(bytes, source)); }

Value Value::undefined(const Value& name) {
  Value result = callable(Kind::undefined, 0);
  if (name.is(Kind::string))
    result.object_ = name.object_;
  return result;
}

Value Value::callable(Kind kind, int64_t index) {
  Value result(index);
  result.kind_ = kind;
  return result;
}

void Value::checkStorable() const {
  if (is(Kind::nameSpace) || is(Kind::loop))
    refuse("storing {} in another value is not supported", typeName());
}

void Value::hold(const Value& inner) {
  inner.checkStorable();
  if (inner.depth_ >= kMaxDepth)
    refuse("lists and mappings nest deeper than the limit of {}", kMaxDepth);
  depth_ = std::max<int>(depth_, inner.depth_ + 1);
}

bool Value::isTrue() const {
  switch (kind_) {
  case Kind::undefined:
  case Kind::none:
    return false;
  case Kind::boolean:
  case Kind::integer:
    return integer_ != 0;
  case Kind::real:
    return real() != 0;
  case Kind::string:
    return text().size() > 0;
  case Kind::list:
    return flavor_ == Flavor::generator || !items().empty();
  case Kind::dict:
    return !entries().empty();
  default:
    return true;
  }
}

std::string_view Value::typeName() const {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"an undefined value", "none", "a boolean", "an integer", "a float", "a string", "a list",
       "a mapping", "a macro", "a function", "a method", "a namespace", "a loop"});
  if (flavor_ == Flavor::view || flavor_ == Flavor::generator)
    return "an iterator";
  return flavor_ == Flavor::tuple ? "a tuple" : kNames.at(static_cast<size_t>(kind_));
}

int64_t Value::integer() const {
  if (!isWhole())
    refuseAs("an integer");
  return integer_;
}

double Value::real() const {
  if (!isNumber())
    refuseAs("a number");
  return is(Kind::real) ? std::bit_cast<double>(integer_) : static_cast<double>(integer_);
}

const Value* Value::find(std::string_view key) const {
  for (const auto& [name, value] : entries()) {
    if (name.is(Kind::string) && name.view() == key)
      return &value;
  }
  return nullptr;
}

void Value::assign(const Value& key, Value value) const {
  if (!is(Kind::nameSpace))
    refuseAs("a namespace");
  value.checkStorable();
  Entries& own = *static_cast<Entries*>(object_.get());
  for (auto& [name, held] : own) {
    if (name.is(Kind::string) && name.view() == key.view()) {
      held = std::move(value);
      return;
    }
  }
  own.emplace_back(key, std::move(value));
}

Text* Value::ownText() {
  return is(Kind::string) && object_.use_count() == 1 ? static_cast<Text*>(object_.get()) : nullptr;
}

Value Value::borrowed() const {
  Value copy = *this;
  copy.object_ = std::shared_ptr<void>(std::shared_ptr<void>(), object_.get());
  return copy;
}

void Value::refuseAs(std::string_view wanted) const {
  if (is(Kind::undefined) && object_)
    refuse("'{:.100}' is undefined", static_cast<const Text*>(object_.get())->view());
  refuse("there is {} where {} must be", typeName(), wanted);
}

} // namespace ingot::jinja
