// A convolution over three axes as one over two, so that Winograd's algorithm can take it. The
// planes along the first axis join the batch, and that axis's taps join the channels that are
// summed.
#pragma once

#include "ir/convolution.h"

namespace ingot::passes {

/// Replaces each convolution of an entry point for which that pays.
void convolveByPlanes(mlir::Block& entry);

} // namespace ingot::passes
