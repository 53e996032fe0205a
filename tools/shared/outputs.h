// Flags that name something to write. The parser checks them all before a command starts.
#pragma once

#include "runtime/base/output.h"
#include "tools/shared/flag.h"

#include <span>

namespace ingot::cli {

/// A flag whose value is a file of this kind.
Flag outputFlag(Flag flag, const std::string& path, const OutputKind& kind);

/// A flag's value, as it was given.
struct Argument {
  std::string flag;
  std::string value;
};

/// Throws an InputError for an output that fails its own check, or that another flag names too:
/// any argument may be an input.
void checkOutputs(std::span<const FlagGroup> groups, std::span<const Argument> arguments);

/// Neither need exist. An empty name is no file.
bool isSameFile(const std::filesystem::path& a, const std::filesystem::path& b);
std::filesystem::path folderOf(const std::filesystem::path& path);

} // namespace ingot::cli
