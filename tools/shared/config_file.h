// The TOML file of `--config`.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace ingot::cli {

struct ConfigEntry {
  /// The key as the file spells it.
  std::string key;
  /// The values as they would be typed after the flag.
  std::vector<std::string> values;
  bool isBoolean = false;
};

/// The file's entries by their flags, such as "--min-lr" for `min_lr`. Throws an InputError with
/// the line of a mistake.
std::map<std::string, ConfigEntry> readConfig(const std::string& path);

} // namespace ingot::cli
