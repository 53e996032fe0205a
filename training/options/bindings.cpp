#include <fmt/format.h>
#include <ingot/error.h>
#include <ingot/option_table.h>
#include <ingot/types.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

namespace ingot::bindings {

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

size_t parseChoice(std::string_view text, std::span<const std::string_view> choices) {
  const auto found = std::ranges::find(choices, text);
  if (found == choices.end())
    throw InputError(fmt::format("must be one of: {}", fmt::join(choices, ", ")));
  return found - choices.begin();
}

std::string parseText(const std::string& text) {
  if (text.empty())
    throw InputError("must not be empty");
  return text;
}

std::string printReal(double number) { return fmt::to_string(number); }

Binding toggle(bool& member, bool whenOn) {
  return oneOf(member, {"false", "true"}, {!whenOn, whenOn}, Arity::none);
}

Binding bytes(uint64_t& member, bool mayBeZero) {
  return {"SIZE",
          [=, &member](const std::string& text) {
            member = mayBeZero && text == "0" ? 0 : parseBytes(text);
          },
          [=, &member] {
            if (member == 0)
              return mayBeZero ? Binding::Values{"0"} : Binding::Values();
            return Binding::Values{member % 1_MiB == 0 ? fmt::format("{}MiB", member / 1_MiB)
                                                       : fmt::to_string(member)};
          }};
}

} // namespace ingot::bindings
