// The values of a template, which behave as Python's do.
#pragma once

#include "training/jinja/text.h"

#include <bit>
#include <memory>
#include <utility>

namespace ingot::jinja {

enum class Kind : uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,
  string,
  list,
  dict,
  macro,
  /// A global such as `range`.
  function,
  /// A method that is looked up but not called, as `schema.items` is by mistake.
  method,
  // These two change, so no container may hold one. Values therefore never form a cycle.
  nameSpace,
  loop,
};

/// The Python types that share a Kind.
enum class Flavor : uint8_t {
  plain,
  /// An undefined argument that the call left out.
  absent,
  /// A string from `|safe`, which escapes what `+` joins it to.
  markup,
  tuple,
  /// A list from `range` or `dict.items`, which cannot be printed.
  view,
  /// A list from a filter such as `select`, which also has no length and is always true.
  generator,
};

class Value;
using Items = std::vector<Value>;
/// In the order of insertion.
using Entries = std::vector<std::pair<Value, Value>>;
struct Loop;

/// Copies are cheap, and threads may share all but a namespace and a loop.
class Value {
public:
  /// An argument that is left out.
  Value() : flavor_(Flavor::absent) {}
  explicit Value(bool truth) : kind_(Kind::boolean), integer_(truth ? 1 : 0) {}
  explicit Value(int64_t number) : kind_(Kind::integer), integer_(number) {}
  explicit Value(double number) : kind_(Kind::real), integer_(std::bit_cast<int64_t>(number)) {}
  explicit Value(const char*) = delete;
  explicit Value(Text text, Flavor flavor = Flavor::plain);
  explicit Value(Items items, Flavor flavor = Flavor::plain);
  explicit Value(Entries entries, Kind kind = Kind::dict);
  explicit Value(std::shared_ptr<Loop> loop) : kind_(Kind::loop), object_(std::move(loop)) {}

  static Value none() { return callable(Kind::none, 0); }
  static Value string(std::string_view bytes, Source source = {});
  /// `name`, if it is a string, is what an error calls the value.
  static Value undefined(const Value& name = {});
  /// A macro or a function, by its place in the list of those.
  static Value callable(Kind kind, int64_t index);

  Kind kind() const { return kind_; }
  Flavor flavor() const { return flavor_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool isAbsent() const { return flavor_ == Flavor::absent; }
  /// Python's booleans are integers.
  bool isWhole() const { return is(Kind::integer) || is(Kind::boolean); }
  bool isNumber() const { return isWhole() || is(Kind::real); }
  bool isTrue() const;
  /// "a string", for messages.
  std::string_view typeName() const;

  // These throw an InputError for a value of another kind.
  int64_t integer() const;
  double real() const;
  const Text& text() const { return as<Text>(is(Kind::string), "a string"); }
  std::string_view view() const { return text().view(); }
  const Items& items() const { return as<Items>(is(Kind::list), "a list"); }
  const Entries& entries() const {
    return as<Entries>(is(Kind::dict) || is(Kind::nameSpace), "a mapping");
  }
  const Loop& loop() const { return as<Loop>(is(Kind::loop), "a loop"); }

  int64_t index() const { return integer_; }
  /// The entry of a mapping with a string for its key, or null.
  const Value* find(std::string_view key) const;
  /// Sets an attribute of a namespace.
  void assign(const Value& key, Value value) const;
  /// A string's text, to be changed in place, if no other value shares it. Otherwise null.
  Text* ownText();
  /// A copy that does not keep its contents alive, so that threads share no reference count.
  Value borrowed() const;
  /// Throws an InputError that says the value is not `wanted`, or that it is undefined.
  [[noreturn]] void refuseAs(std::string_view wanted) const;

private:
  template <class Object> const Object& as(bool fits, std::string_view wanted) const {
    if (!fits)
      refuseAs(wanted);
    return *static_cast<const Object*>(object_.get());
  }
  void checkStorable() const;
  void hold(const Value& inner);

  Kind kind_ = Kind::undefined;
  Flavor flavor_ = Flavor::plain;
  /// How deeply containers nest in this one.
  uint16_t depth_ = 0;
  /// An integer, or the bits of a float.
  int64_t integer_ = 0;
  std::shared_ptr<void> object_;
};

struct Loop {
  Value items;
  int64_t index = 0;
};

} // namespace ingot::jinja
