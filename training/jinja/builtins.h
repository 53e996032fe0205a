// What a template can call: filters, tests, methods and global functions.
#pragma once

#include "training/jinja/budget.h"
#include "training/jinja/value.h"

#include <array>
#include <optional>
#include <span>

namespace ingot::jinja {

struct Call {
  /// The arguments in the order of the parameters' `names`; absent where the call has none.
  template <class... Names> std::array<Value, sizeof...(Names)> bind(Names... names) const {
    std::array<Value, sizeof...(Names)> values;
    bindTo(std::array<std::string_view, sizeof...(Names)>{names...}, values);
    return values;
  }
  void bindTo(std::span<const std::string_view> names, std::span<Value> values) const;

  std::string_view name;
  Budget& budget;
  Items positional = {};
  Entries keywords = {};
};

/// `subject` is what is filtered, tested or has the method.
using Function = Value (*)(const Value& subject, const Call& call);

struct Builtin {
  std::string_view name;
  Function function;
};

/// Null if the table has no such name.
Function findIn(std::span<const Builtin> table, std::string_view name);

// These throw an InputError for a name that is not supported.
Function filterNamed(std::string_view name);
Function testNamed(std::string_view name);
Function methodNamed(const Value& subject, std::string_view name);

/// The filters that take a list, a mapping or a string item by item.
std::span<const Builtin> sequenceFilters();
std::span<const Builtin> globalFunctions();

/// Calls a function, and charges for the strings that it reads and makes.
Value invoke(Function function, const Value& subject, const Call& call);

/// Whether Python's type has a method of that name, and whether Jinja's immutable sandbox hides it.
enum class Access : uint8_t { none, allowed, hidden };
Access accessTo(Kind kind, std::string_view name);

/// An optional argument, for which none is the same as leaving it out.
inline bool isGiven(const Value& argument) {
  return !argument.isAbsent() && !argument.is(Kind::none);
}
inline std::optional<std::string_view> optionalText(const Value& argument) {
  return isGiven(argument) ? std::optional(argument.view()) : std::nullopt;
}
inline int64_t integerOr(const Value& argument, int64_t fallback) {
  return isGiven(argument) ? argument.integer() : fallback;
}

} // namespace ingot::jinja
