#include "runtime/checksum.h"

// Inlined, so that a trainer needs no library for it.
#define XXH_INLINE_ALL
#define XXH_NO_XXH3
#include <xxhash.h>

namespace ingot {

uint64_t checksumOf(std::span<const std::byte> bytes, uint64_t seed) {
  return XXH64(bytes.data(), bytes.size(), seed);
}

} // namespace ingot
