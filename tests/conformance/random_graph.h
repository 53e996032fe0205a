#pragma once

#include "tests/conformance/oracle.h"

namespace ingot::test {

/// Adds `ops` random ops on odd sizes, size-1 axes, broadcasts and transposes, and observes every
/// value that nothing else uses. If `smooth`, no op branches on a computed value, so that a
/// rounding to 16 bits moves every result only a little. It grows from `start`, if that is given.
void growRandomGraph(Experiment& experiment, int ops, bool smooth, bool images = false,
                     const Tensor& start = {});

} // namespace ingot::test
