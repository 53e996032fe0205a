// PyTorch's images are [batch, channels, spatial...], perhaps without the batch, and ours are
// [batch, spatial..., channels].
#pragma once

#include "importer/calls/call.h"

#include <ingot/vision.h>

namespace ingot::importer {

/// Our layout of x, which has this many spatial axes.
Tensor channelsLast(const Value& x, int axes);
/// The reverse, in the shape of the call's `result`-th result.
Value channelsFirst(const Call& call, const Tensor& y, size_t result = 0);

/// One number stands for all axes.
Spatial spatialOf(std::vector<int64_t> numbers, int axes);
/// The sizes of the last axes of the call's result.
Spatial resultSize(const Call& call, int axes);

} // namespace ingot::importer
