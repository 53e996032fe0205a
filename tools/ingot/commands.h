#pragma once

#include "tools/shared/command_line.h"

#include <ingot/replay.h>

#include <memory>
#include <string>

namespace ingot::cli {

std::unique_ptr<Command> trainCommand();
std::unique_ptr<Command> evalCommand();
std::unique_ptr<Command> generateCommand();
std::unique_ptr<Command> planCommand();
std::unique_ptr<Command> compileCommand();
std::unique_ptr<Command> exportCommand();
std::unique_ptr<Command> inspectCommand();
std::unique_ptr<Command> tokenizeCommand();
std::unique_ptr<Command> blameCommand();
std::unique_ptr<Command> doctorCommand();
std::unique_ptr<Command> reportCommand();

/// What `ingot blame` prints.
std::string describeFault(const Replay& replay);

} // namespace ingot::cli
