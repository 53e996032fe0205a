// Values as text: Python's `str`, `repr`, `json.dumps` and formatting.
#pragma once

#include "training/jinja/budget.h"
#include "training/jinja/value.h"

#include <optional>
#include <span>

namespace ingot::jinja {

/// Appends what {{ value }} writes.
void print(const Value& value, Text& out, Budget& budget);
/// The same as a string value.
Value stringOf(const Value& value, Budget& budget);

struct JsonStyle {
  bool isAscii = false;
  bool sortsKeys = false;
  /// Of each level. Without it, all is on one line.
  std::optional<std::string> indent = {};
  std::string_view itemSeparator = ", ";
  std::string_view keySeparator = ": ";
};

Text toJson(const Value& value, const JsonStyle& style, Budget& budget);

/// `pattern % arguments`, for %s, %r and %d.
Text formatPercent(const Text& pattern, std::span<const Value> arguments, Budget& budget);
/// `pattern.format(...)`, for {}, {0} and {name}.
Text formatBraces(const Text& pattern, std::span<const Value> arguments, const Value& keywords,
                  Budget& budget);

} // namespace ingot::jinja
