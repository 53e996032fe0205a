// Python's algorithms on strings. They count in characters, and keep each byte's source.
#pragma once

#include "training/jinja/budget.h"
#include "training/jinja/text.h"

#include <optional>

namespace ingot::jinja {

enum class Side : uint8_t { left, right, both };
enum class Casing : uint8_t { lower, upper, capitalized, title };

int64_t countCharacters(std::string_view text);
/// The byte at which the character `index` starts, or the text's size.
size_t offsetOfCharacter(std::string_view text, int64_t index);
/// `string_view::find`, in linear time.
size_t search(std::string_view text, std::string_view part, size_t from = 0);

/// Removes the `characters`, by default white space.
std::string_view strip(std::string_view text, Side side,
                       std::optional<std::string_view> characters = {});
/// At most `cuts` times, unless that is negative. Without a separator, at runs of white space.
std::vector<std::string_view>
split(std::string_view text, std::optional<std::string_view> separator, int64_t cuts, Side from);
std::vector<std::string_view> splitLines(std::string_view text, bool keepsEnds);
std::vector<std::string_view> splitCharacters(std::string_view text);

Text replace(const Text& text, std::string_view old, const Text& replacement, int64_t count,
             Budget& budget);
Text changeCase(const Text& text, Casing casing);
/// Escapes HTML, as Jinja's `Markup` does.
Text escapeMarkup(const Text& text);

} // namespace ingot::jinja
