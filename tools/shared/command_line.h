#pragma once

#include "tools/shared/flags.h"

#include <string>
#include <vector>

namespace ingot::cli {

struct Subcommand {
  /// Its bit of `Command`.
  unsigned bit;
  std::string name;
  std::string summary;
  void (*run)(Flags& flags);
};

struct Tool {
  std::string name;
  std::string summary;
  /// A tool without subcommands has a single one, without a name.
  std::vector<Subcommand> commands;
  /// For the help of `--model`.
  std::string presets = {};
};

/// Runs the command that the arguments name, with the flags from them and from `--config`, or
/// answers `--help` or `--version`. Throws an InputError for bad usage.
void runCommandLine(const Tool& tool, int argc, const char* const* argv);

} // namespace ingot::cli
