// All JSON that Ingot reads, and the JSON that it prints and logs.
#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <string_view>

namespace ingot {

inline constexpr int64_t kMaxJsonDepth = 128;

/// Throws an InputError that gives the place of a mistake. Before it builds anything, it refuses
/// text that nests so deeply or has so many values that it could exhaust the stack or the memory.
nlohmann::json parseJson(std::string_view text);
/// The same, for objects that keep the order of their keys.
nlohmann::ordered_json parseOrderedJson(std::string_view text);

/// Null if there is no such member, since writers differ on leaving one out.
const nlohmann::json& member(const nlohmann::json& object, const char* key);

/// The message without the library's tag, and without the text that it read, which may be huge.
std::string_view reasonOf(const nlohmann::json::exception& error);

/// Keeps its members in the order that they are added in.
using JsonOutput = nlohmann::ordered_json;

/// One line of JSON, with its newline. A number that is not finite is null, and bytes that are no
/// UTF-8, as in a file's name, become U+FFFD.
std::string jsonLine(const JsonOutput& value);

/// The double with the fewest digits that rounds to `value`, so that 0.1F is written as 0.1.
double shortest(float value);

} // namespace ingot
