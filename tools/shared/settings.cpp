#include "tools/shared/settings.h"

#include <sstream>

namespace ingot::cli {

std::string settingKey(std::string_view flag) {
  return fmt::format("{}{}", kSettingsPrefix, flag.substr(flag.find_first_not_of('-')));
}

void record(Metadata& settings, std::string_view flag, const std::vector<std::string>& values) {
  if (!values.empty())
    settings[settingKey(flag)] = fmt::to_string(fmt::join(values, "\n"));
}

void applySettings(const FlagGroup& group, const Metadata& stored, const Metadata& given) {
  for (const Flag& flag : group.flags) {
    const auto found = stored.find(settingKey(flag.name));
    if (found == stored.end() || given.contains(found->first))
      continue;
    try {
      std::istringstream values(found->second);
      for (std::string value; std::getline(values, value);)
        flag.set(value);
    } catch (const InputError& error) {
      throw InputError(fmt::format("the metadata '{}' {}", found->first, error.what()));
    }
  }
}

} // namespace ingot::cli
