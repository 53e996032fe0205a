#pragma once

#include "tools/shared/flag.h"

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ingot::cli {

/// A subcommand, which holds the values of its flags.
class Command {
public:
  virtual ~Command() = default;

  virtual std::vector<FlagGroup> flags() = 0;
  virtual void run() const = 0;
  /// For a command in which rank 0 writes for all: how long the ranks wait for each other.
  virtual std::optional<double> rankTimeout() const { return std::nullopt; }
};

struct NamedCommand {
  std::string name;
  std::string summary;
  std::unique_ptr<Command> command;
};

/// Returns the command that the arguments name, with its flags set from them and from `--config`.
/// Returns null once it has answered `--help` or `--version`. Throws an InputError for bad usage.
const Command* parseCommandLine(int argc, const char* const* argv,
                                std::span<const NamedCommand> commands);

/// The same for a tool that is one command. It passes over the `compilerFlags` in a configuration
/// file, and refuses them as arguments.
const Command* parseCommandLine(int argc, const char* const* argv, const NamedCommand& tool,
                                std::span<const std::string> compilerFlags);

} // namespace ingot::cli
