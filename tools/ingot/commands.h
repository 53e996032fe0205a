#pragma once

#include "tools/cli/command_line.h"

#include <memory>

namespace ingot::cli {

std::unique_ptr<Command> trainCommand();
std::unique_ptr<Command> evalCommand();
std::unique_ptr<Command> generateCommand();
std::unique_ptr<Command> planCommand();
std::unique_ptr<Command> compileCommand();
std::unique_ptr<Command> exportCommand();
std::unique_ptr<Command> inspectCommand();
std::unique_ptr<Command> tokenizeCommand();

} // namespace ingot::cli
