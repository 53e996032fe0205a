#pragma once

#include "runtime/format/format.h"

namespace ingot {

/// Checks groups, partitions, collectives and the order of streams in a program whose buffers and
/// indices are known to be in range. Throws an InputError.
void verifyRanks(const format::Program& program);

} // namespace ingot
