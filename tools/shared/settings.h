// The record of a run's settings: flags' values in the metadata of its program and its checkpoints,
// under keys such as "run.accumulate".
#pragma once

#include "tools/shared/flag.h"

#include <fmt/format.h>
#include <ingot/program.h>

#include <optional>

namespace ingot::cli {

inline constexpr std::string_view kSettingsPrefix = "run.";

std::string settingKey(std::string_view flag);

template <class Value>
void record(Metadata& settings, std::string_view flag, const std::optional<Value>& value) {
  if (value)
    settings[settingKey(flag)] = fmt::to_string(*value);
}
/// For a flag that may be repeated.
void record(Metadata& settings, std::string_view flag, const std::vector<std::string>& values);

/// Sets the flags that are `stored`, except those that are `given` already.
void applySettings(const FlagGroup& group, const Metadata& stored, const Metadata& given);

} // namespace ingot::cli
