#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ingot {

/// XXH64. Stored files hold its values, so it never changes.
uint64_t checksumOf(std::span<const std::byte> bytes, uint64_t seed = 0);

} // namespace ingot
