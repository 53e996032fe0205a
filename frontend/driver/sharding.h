#pragma once

#include "ir/sharding.h"

#include <ingot/compile.h>

namespace ingot::detail {

/// Gives a module its mesh. Throws an InputError for a layout that does not divide the ranks.
void storeSharding(mlir::ModuleOp module, const Sharding& sharding);

} // namespace ingot::detail
