// What only a CUDA program must satisfy. Indices and buffers must already be known to be in range.
#pragma once

#include "runtime/format/format.h"

namespace ingot {

/// Throws an InputError.
void verifyCuda(const format::Program& program);

} // namespace ingot
