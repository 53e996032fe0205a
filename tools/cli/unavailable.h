// What Ingot's interface names but this release cannot do. Each is refused by name, so that a
// script never runs without something that it asked for.
#pragma once

#include <string_view>

namespace ingot::cli {

/// Throws an InputError if `name` is such a command.
void refuseUnavailableCommand(std::string_view name);

} // namespace ingot::cli
