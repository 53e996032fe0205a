#include "runtime/base/refuse.h"

#include <fmt/format.h>
#include <ingot/models/settings.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ranges>

namespace ingot::models {
namespace {

constexpr std::string_view kDropout = "dropout";

template <class Number> std::optional<Number> numberIn(std::string_view text) {
  Number number{};
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || stop != text.data() + text.size())
    return std::nullopt;
  return number;
}

struct Parser {
  using Expected = std::optional<std::string>;

  template <class Field> static Expected store(Field* field, const auto& value) {
    *field = value;
    return std::nullopt;
  }

  Expected operator()(Size size) const {
    const std::optional<int64_t> number = numberIn<int64_t>(text);
    if (number && *number >= size.least && *number <= size.most)
      return store(size.field, *number);
    return fmt::format("a whole number from {} to {}", size.least, size.most);
  }
  /// Probability and OwnDropout.
  Expected operator()(auto probability) const {
    const double number = numberIn<double>(text).value_or(-1);
    return number >= 0 && number < 1 ? store(probability.field, number) : "a number in [0, 1)";
  }
  Expected operator()(Positive positive) const {
    const double number = numberIn<double>(text).value_or(-1);
    return number > 0 && std::isfinite(number) ? store(positive.field, number) : "a number above 0";
  }
  Expected operator()(NotNegative real) const {
    const double number = numberIn<double>(text).value_or(-1);
    return number >= 0 && std::isfinite(number) ? store(real.field, number)
                                                : "a number of at least 0";
  }
  Expected operator()(Factors factors) const {
    std::vector<double> numbers;
    for (const auto piece : std::views::split(text, ',')) {
      if (Parser{{piece.begin(), piece.end()}}(Positive{&numbers.emplace_back()}))
        return "numbers above 0, with commas between them";
    }
    return store(factors.field, numbers);
  }
  Expected operator()(LayerPattern pattern) const {
    const bool isPattern = !text.empty() && text.find_first_not_of("01") == std::string_view::npos;
    return isPattern ? store(pattern.field, text) : "a 0 or a 1 for each layer, such as 110";
  }
  Expected operator()(Switch flag) const {
    return text == "true" || text == "false" ? store(flag.field, text == "true") : "true or false";
  }
  Expected operator()(const Choice& choice) const {
    const auto found = std::ranges::find(choice.names, text);
    if (found == choice.names.end())
      return fmt::format("one of {}", fmt::join(choice.names, ", "));
    choice.choose(found - choice.names.begin());
    return std::nullopt;
  }

  std::string_view text;
};

struct Printer {
  std::string operator()(const auto& value) const { return fmt::to_string(*value.field); }
  std::string operator()(const OwnDropout& dropout) const {
    return *dropout.field ? fmt::to_string(**dropout.field) : std::string(kDropout);
  }
  std::string operator()(const Factors& factors) const {
    return fmt::to_string(fmt::join(*factors.field, ","));
  }
  std::string operator()(const Choice& choice) const {
    return std::string(choice.names.at(choice.chosen()));
  }
};

void parseOrRefuse(const Setting& setting, std::string_view text) {
  if (const auto expected = setting.parse(text))
    refuse("{0} must be {1}, but is '{2}' ({0}: {3})", setting.name, *expected, text, setting.help);
}

} // namespace

std::string Setting::text() const { return std::visit(Printer(), value); }

std::optional<std::string> Setting::parse(std::string_view text) const {
  if (const auto* dropout = std::get_if<OwnDropout>(&value); dropout && text == kDropout)
    return Parser::store(dropout->field, std::nullopt);
  return std::visit(Parser{text}, value);
}

void assign(const Settings& settings, std::string_view key, std::string_view text) {
  const auto found = std::ranges::find(settings, key, &Setting::name);
  if (found == settings.end()) {
    std::vector<std::string_view> names;
    std::ranges::transform(settings, std::back_inserter(names), &Setting::name);
    refuse("unknown setting '{}'; the model has: {}", key, fmt::to_string(fmt::join(names, ", ")));
  }
  parseOrRefuse(*found, text);
  for (const Setting& setting : settings) {
    if (key == kDropout && std::holds_alternative<OwnDropout>(setting.value))
      setting.parse(kDropout);
  }
}

void checkValues(const Settings& settings) {
  for (const Setting& setting : settings)
    parseOrRefuse(setting, setting.text());
}

Metadata textsOf(const Settings& settings) {
  Metadata texts;
  for (const Setting& setting : settings)
    texts.emplace(setting.name, setting.text());
  return texts;
}

} // namespace ingot::models
