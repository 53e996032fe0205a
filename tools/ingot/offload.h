#pragma once

#include "tools/shared/flag.h"

#include <ingot/compile.h>

namespace ingot::cli {

/// --offload and --host-arch.
std::vector<Flag> offloadFlags(CompileOptions& options);

} // namespace ingot::cli
