#pragma once

#include "tools/ingot/command_line.h"

#include <memory>

namespace ingot::cli {

std::unique_ptr<Command> trainCommand();
std::unique_ptr<Command> evalCommand();
std::unique_ptr<Command> planCommand();

} // namespace ingot::cli
