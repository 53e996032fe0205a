#pragma once

#include <ingot/tensor.h>

namespace ingot::importer {

/// For `sorted` [..., n] and `values` [..., m], whose leading axes broadcast: how many of the
/// first are below each value, or not above it if `countsEqual`.
Tensor placesIn(const Tensor& sorted, const Tensor& values, bool countsEqual);

} // namespace ingot::importer
