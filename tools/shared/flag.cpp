#include "tools/shared/flag.h"

#include <fmt/format.h>
#include <ingot/error.h>
#include <ingot/types.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

namespace ingot::cli {

namespace {

/// Nothing unless all of `text` is the number.
template <class Number> std::optional<Number> parseNumber(std::string_view text) {
  Number number = 0;
  const char* end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

constexpr auto kUnits = std::to_array<std::pair<std::string_view, double>>({
    {"KiB", 1_KiB},
    {"MiB", 1_MiB},
    {"GiB", 1_GiB},
    {"TiB", 1024_GiB},
    {"KB", 1e3},
    {"MB", 1e6},
    {"GB", 1e9},
    {"TB", 1e12},
    {"B", 1},
    {"", 1},
});

} // namespace

uint64_t parseWhole(std::string_view text, uint64_t least, uint64_t most) {
  const auto number = parseNumber<uint64_t>(text);
  if (!number || *number < least || *number > most)
    throw InputError(fmt::format("must be a whole number from {} to {}", least, most));
  return *number;
}

double parseReal(std::string_view text, double least, double bound) {
  const auto number = parseNumber<double>(text);
  if (number && *number >= least && *number < bound)
    return *number;
  if (bound >= std::numeric_limits<float>::max())
    throw InputError(fmt::format("must be a finite number of at least {}", least));
  throw InputError(fmt::format("must be a number in [{}, {})", least, bound));
}

uint64_t parseBytes(std::string_view text) {
  for (const auto& [unit, bytes] : kUnits) {
    if (!text.ends_with(unit))
      continue;
    const double total =
        parseNumber<double>(text.substr(0, text.size() - unit.size())).value_or(0) * bytes;
    if (total >= 1 && total < 0x1p63)
      return static_cast<uint64_t>(total);
  }
  throw InputError("must be a positive size, such as 512MiB or 2GiB");
}

size_t parseChoice(std::string_view text, const std::vector<std::string_view>& choices) {
  const auto found = std::ranges::find(choices, text);
  if (found == choices.end())
    throw InputError(fmt::format("must be one of: {}", fmt::join(choices, ", ")));
  return found - choices.begin();
}

Setter text(std::string& target) {
  return [&target](const std::string& value) {
    if (value.empty())
      throw InputError("must not be empty");
    target = value;
  };
}

Setter toggle(bool& target) {
  return
      [&target](const std::string& value) { target = parseChoice(value, {"false", "true"}) == 1; };
}

} // namespace ingot::cli
