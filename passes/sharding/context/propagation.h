// Decides how every op of an entry point runs in a context group, from the attention in it.
#pragma once

#include "passes/sharding/rewriter.h"

namespace ingot::passes::sharding {

/// The attention ops and their gradients that run on a part of the heads. Those in a loop or in an
/// expert, and those that read a cache, run whole on every rank.
SmallVector<Operation*> attentionToSplit(Function entry);

/// The mesh must divide the sequences and the heads of `attention`.
Plan propagateFrom(Function entry, ArrayRef<Operation*> attention, const Symbols& symbols);

} // namespace ingot::passes::sharding
