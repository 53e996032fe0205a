// What Ingot's interface names but this release cannot do. Each is refused by name, so that a
// script never runs without something that it asked for.
#pragma once

#include "tools/cli/flag.h"

#include <string_view>

namespace ingot::cli {

/// Hidden flags that refuse every value but the one that asks for nothing, such as `--zero 0`.
FlagGroup unavailableFlags();

/// Throws an InputError if `name` is such a command.
void refuseUnavailableCommand(std::string_view name);

} // namespace ingot::cli
