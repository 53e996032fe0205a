#include "tools/cli/unavailable.h"

#include <fmt/core.h>
#include <ingot/error.h>

#include <array>
#include <utility>

namespace ingot::cli {

namespace {

/// Each command, with what it lacks.
constexpr auto kUnavailable = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"export", "exporter; a checkpoint holds its weights as safetensors"},
});

} // namespace

void refuseUnavailableCommand(std::string_view name) {
  for (const auto& [command, feature] : kUnavailable) {
    if (command == name)
      throw InputError(
          fmt::format("`ingot {}` is not available: this release has no {}", name, feature));
  }
}

} // namespace ingot::cli
