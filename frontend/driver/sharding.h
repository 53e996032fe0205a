#pragma once

#include "ir/sharding.h"

#include <ingot/compile.h>

namespace ingot::detail {

/// Throws an InputError for a layout that does not divide the ranks.
ir::Sharding checkedSharding(const Sharding& sharding);

} // namespace ingot::detail
