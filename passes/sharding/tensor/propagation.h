// Decides how every op of an entry point runs in a tensor group, from the states that are split.
#pragma once

#include "passes/sharding/rewriter.h"

namespace ingot::passes::sharding {

/// By the state's name; a state that is not listed is replicated.
using StateSplits = llvm::StringMap<SplitAttr>;

/// With `sequenceParallel`, the sum that ends a layer is left split along the sequence.
Plan propagate(Function entry, const StateSplits& states, bool sequenceParallel);

} // namespace ingot::passes::sharding
