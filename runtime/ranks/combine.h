#pragma once

#include "runtime/format/format.h"

#include <cstddef>

namespace ingot {

/// to = lhs op rhs for the F32 or I32 elements in so many bytes; `to` may be `lhs`. Integers wrap
/// around, and a maximum or a minimum with NaN is NaN.
void combine(format::Reducer reducer, format::Element element, std::byte* to, const std::byte* lhs,
             const std::byte* rhs, size_t bytes);

} // namespace ingot
