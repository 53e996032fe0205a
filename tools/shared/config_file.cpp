#include "tools/shared/config_file.h"

#include "runtime/base/text_reader.h"

#include <fmt/core.h>
#include <ingot/error.h>
#include <toml++/toml.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace ingot::cli {

namespace {

/// Reads through a stream, since the file may be a pipe.
std::string readBytes(const std::string& path) {
  std::ifstream file(path);
  if (!file || std::filesystem::is_directory(path))
    throw InputError(fmt::format("cannot read the configuration file '{}'", path));
  constexpr std::streamsize kMaxBytes = 1 << 20;
  std::string bytes(kMaxBytes + 1, ' ');
  bytes.resize(file.read(bytes.data(), kMaxBytes + 1).gcount());
  if (std::ssize(bytes) > kMaxBytes)
    throw InputError(fmt::format("'{}' is over 1 MiB, the limit for a configuration file", path));
  return bytes;
}

[[noreturn]] void refuseAt(const std::string& path, const toml::source_region& place,
                           std::string_view fault) {
  throw InputError(fmt::format("in '{}', line {}: {}", path, place.begin.line, fault));
}

std::string valueOf(const toml::node& node, const std::string& path) {
  if (const auto* text = node.as_string())
    return text->get();
  if (const auto* whole = node.as_integer())
    return fmt::format("{}", whole->get());
  if (const auto* real = node.as_floating_point())
    return fmt::format("{}", real->get());
  if (const auto* toggle = node.as_boolean())
    return fmt::format("{}", toggle->get());
  refuseAt(path, node.source(), "a value must be text in quotes, a number, true or false");
}

toml::table parse(const std::string& path) {
  try {
    return toml::parse(decodeText(readBytes(path), path));
  } catch (const toml::parse_error& error) {
    refuseAt(path, error.source(),
             fmt::format("{}; the file must be TOML, with text in quotes", error.description()));
  }
}

} // namespace

std::map<std::string, ConfigEntry> readConfig(const std::string& path) {
  std::map<std::string, ConfigEntry> entries;
  for (const auto& [key, node] : parse(path)) {
    if (node.is_table())
      refuseAt(path, key.source(),
               fmt::format("the section '{}' is not understood; write flags as plain keys, such as "
                           "set = [\"layers=2\"]",
                           key.str()));
    ConfigEntry entry = {std::string(key.str()), {}, node.is_boolean()};
    if (const toml::array* list = node.as_array()) {
      for (const toml::node& item : *list)
        entry.values.push_back(valueOf(item, path));
    } else {
      entry.values.push_back(valueOf(node, path));
    }
    std::string flag = (entry.key.size() == 1 ? "-" : "--") + entry.key;
    std::ranges::replace(flag, '_', '-');
    if (!entries.emplace(flag, std::move(entry)).second)
      refuseAt(path, key.source(), fmt::format("{} is set twice", flag));
  }
  return entries;
}

} // namespace ingot::cli
