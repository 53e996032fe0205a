#include "tools/cli/unavailable.h"

#include <fmt/core.h>
#include <ingot/error.h>

#include <array>

namespace ingot::cli {

namespace {

struct Unavailable {
  /// A flag or, without a dash, a command.
  std::string_view name;
  std::string_view feature;
  /// The value that describes what this release does anyway.
  std::string_view accepted = {};
  Arity arity = Arity::one;
};

constexpr auto kUnavailable = std::to_array<Unavailable>({
    {"--offload", "offload", "false", Arity::none},
    {"export", "exporter; a checkpoint holds its weights as safetensors"},
    {"tokenize", "tokenizers; text is read as bytes"},
});

std::string reason(const Unavailable& entry) {
  return fmt::format("is not available: this release has no {}", entry.feature);
}

} // namespace

FlagGroup unavailableFlags() {
  FlagGroup group;
  for (const Unavailable& entry : kUnavailable) {
    if (!entry.name.starts_with('-'))
      continue;
    const auto refuse = [&entry](const std::string& value) {
      if (!entry.accepted.empty() && value == entry.accepted)
        return;
      const bool hasAlternative = !entry.accepted.empty() && entry.arity != Arity::none;
      throw InputError(
          fmt::format("{}; leave it out{}", reason(entry),
                      hasAlternative ? fmt::format(" or say {}", entry.accepted) : ""));
    };
    group.flags.push_back({.name = std::string(entry.name), .set = refuse, .arity = entry.arity});
  }
  return group;
}

void refuseUnavailableCommand(std::string_view name) {
  for (const Unavailable& entry : kUnavailable) {
    if (entry.name == name && !name.starts_with('-'))
      throw InputError(fmt::format("`ingot {}` {}", name, reason(entry)));
  }
}

} // namespace ingot::cli
