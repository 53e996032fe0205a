#pragma once

#include "ir/sharding.h"
#include "passes/sharding/tensor/propagation.h"

namespace ingot::passes::tensor {

/// Replaces the ops of an entry point by one rank's share of them. The states must have their local
/// types already.
void rewrite(Function entry, const Plan& plan, Symbols& symbols, RankGroup group);

} // namespace ingot::passes::tensor
