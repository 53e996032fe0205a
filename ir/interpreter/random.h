#pragma once

#include "ir/interpreter/array.h"

#include <array>
#include <cstdint>

namespace ingot::ir {

using Words = std::array<uint32_t, 2>;

/// Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").
Words threefry(Words key, Words counter);

/// The key of a random op, from its two operands.
Words randomKey(const Array& stream, const Array& site);

} // namespace ingot::ir
