// Single elements as they lie in a buffer.
#pragma once

#include <ingot/types.h>

#include <cstddef>

namespace ingot {

size_t elementSize(DType dtype);

float loadElement(DType dtype, const std::byte* element);

/// Floats round to the nearest, ties to even. An integer truncates and saturates, and NaN gives 0.
void storeElement(DType dtype, double value, std::byte* element);

} // namespace ingot
