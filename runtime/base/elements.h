// Single elements as they lie in a buffer.
#pragma once

#include "runtime/base/element_types.h"

#include <cstddef>
#include <span>
#include <type_traits>

namespace ingot {

/// The element type of float and of int32_t.
template <class Number> inline constexpr DType kTypeOf = std::is_integral_v<Number> ? i32 : f32;

float loadElement(DType dtype, const std::byte* element);

/// Floats round to the nearest, ties to even. An integer truncates and saturates, and NaN gives 0.
void storeElement(DType dtype, double value, std::byte* element);

/// Fills `to` with as many elements of `from`, as if each were loaded and stored.
void convertElements(DType fromType, std::span<const std::byte> from, DType toType,
                     std::span<std::byte> to);

/// Converts from f32 to 16 bits as a kernel rounds: what is subnormal in f32 becomes zero.
void roundAsKernels(std::span<const std::byte> from, DType half, std::span<std::byte> to);

} // namespace ingot
