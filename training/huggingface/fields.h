// Reading the fields of a config.json, with messages that name them.
#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <string_view>

namespace ingot::huggingface {

using Json = nlohmann::json;

/// Throws an InputError that names the line of a mistake.
Json parseObject(std::string_view text);

/// A value as a message shows it.
std::string quote(const Json& value);
/// Whether the field is there, and not null.
bool has(const Json& object, const char* name);
std::string textOf(const Json& object, const char* name, std::string_view fallback);
/// Refuses a field that is there with another value than the one that Ingot computes with.
void require(const Json& object, const char* name, const Json& value);
[[noreturn]] void refuseField(const Json& object, const char* name, std::string_view supported);

} // namespace ingot::huggingface
