#pragma once

#include "passes/passes.h"

namespace ingot::passes {

/// Gives its own copy of a value to each use that dictates the value's address: a write, a concat,
/// the return, a collective, a transfer, and a loop's rows and carries. Most such copies fuse into
/// their producers.
void copyPlacedValues(Function entry, const Target& target, bool fuse);

} // namespace ingot::passes
