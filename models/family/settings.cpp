#include "models/family/settings.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <optional>

namespace ingot::models {
namespace {

constexpr std::string_view kDropout = "dropout";

template <class Number> std::optional<Number> parse(std::string_view text) {
  Number number{};
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || stop != text.data() + text.size())
    return std::nullopt;
  return number;
}

struct Reader {
  void need(bool holds, std::string_view expected) const {
    if (!holds)
      throw InputError(fmt::format("{} must be {}, but is '{}'", name, expected, text));
  }

  void operator()(Size size) const {
    const std::optional<int64_t> number = parse<int64_t>(text);
    need(number && *number >= size.least && *number <= size.most,
         fmt::format("a whole number from {} to {}", size.least, size.most));
    *size.field = number.value_or(0);
  }
  void operator()(Probability probability) const {
    const double number = parse<double>(text).value_or(-1);
    need(number >= 0 && number < 1, "a number in [0, 1)");
    *probability.field = number;
  }
  void operator()(OwnDropout dropout) const {
    double number = 0;
    if (text != kDropout)
      (*this)(Probability{&number});
    *dropout.field = text == kDropout ? std::nullopt : std::optional(number);
  }
  void operator()(Positive positive) const {
    const double number = parse<double>(text).value_or(-1);
    need(number > 0 && std::isfinite(number), "a number above 0");
    *positive.field = number;
  }
  void operator()(Switch toggle) const {
    need(text == "true" || text == "false", "true or false");
    *toggle.field = text == "true";
  }
  void operator()(const Choice& choice) const {
    const auto found = std::ranges::find(choice.names, text);
    need(found != choice.names.end(), fmt::format("one of {}", fmt::join(choice.names, ", ")));
    choice.choose(found - choice.names.begin());
  }

  std::string_view name;
  std::string_view text;
};

struct Writer {
  std::string operator()(const auto& value) const { return fmt::format("{}", *value.field); }
  std::string operator()(const OwnDropout& dropout) const {
    return *dropout.field ? fmt::format("{}", **dropout.field) : std::string(kDropout);
  }
  std::string operator()(const Choice& choice) const {
    return std::string(choice.names.at(choice.chosen));
  }
};

void resetOwnDropouts(const Settings& settings) {
  for (const Setting& setting : settings) {
    if (const auto* dropout = std::get_if<OwnDropout>(&setting.value))
      dropout->field->reset();
  }
}

std::string textOf(const Setting& setting) { return std::visit(Writer(), setting.value); }

} // namespace

void assign(const Settings& settings, std::string_view kind, std::string_view key,
            std::string_view text) {
  std::vector<std::string_view> names;
  for (const Setting& setting : settings) {
    if (setting.name == key) {
      std::visit(Reader{key, text}, setting.value);
      if (key == kDropout)
        resetOwnDropouts(settings);
      return;
    }
    names.push_back(setting.name);
  }
  throw InputError(
      fmt::format("unknown setting '{}'; {} has: {}", key, kind, fmt::join(names, ", ")));
}

void checkValues(const Settings& settings) {
  for (const Setting& setting : settings)
    std::visit(Reader{setting.name, textOf(setting)}, setting.value);
}

void checkHeads(int64_t width, int64_t heads) {
  if (width % heads != 0)
    throw InputError(fmt::format("a width of {} cannot be split into {} heads: change one of them",
                                 width, heads));
}

void checkMultiple(std::string_view name, int64_t value, int64_t factor) {
  if (value % factor != 0)
    throw InputError(fmt::format("{} must be a multiple of {}, but is {}", name, factor, value));
}

void checkHalvings(std::string_view name, int64_t value, int64_t times) {
  if (std::countr_zero(static_cast<uint64_t>(value)) < times)
    throw InputError(
        fmt::format("the stages halve {} {} times, so it must be a multiple of 2^{}, but is {}",
                    name, times, times, value));
}

std::map<std::string, std::string, std::less<>> textsOf(const Settings& settings) {
  std::map<std::string, std::string, std::less<>> texts;
  for (const Setting& setting : settings)
    texts.emplace(setting.name, textOf(setting));
  return texts;
}

void refusePreset(std::string_view name, const std::vector<std::string_view>& known) {
  throw InputError(
      fmt::format("unknown model '{}'; choose from: {}", name, fmt::join(known, ", ")));
}

} // namespace ingot::models
