#include "runtime/base/checksum.h"

// Inlined, so that a trainer needs no library for it.
#define XXH_INLINE_ALL
#define XXH_NO_XXH3
#include <xxhash.h>

namespace ingot {

uint64_t checksumOf(std::span<const std::byte> bytes, uint64_t seed) {
  return XXH64(bytes.data(), bytes.size(), seed);
}

Checksum::Checksum() {
  static_assert(sizeof(XXH64_state_t) == sizeof(state_));
  XXH64_reset(reinterpret_cast<XXH64_state_t*>(state_.data()), 0);
}

void Checksum::add(std::span<const std::byte> bytes) {
  XXH64_update(reinterpret_cast<XXH64_state_t*>(state_.data()), bytes.data(), bytes.size());
}

uint64_t Checksum::value() const {
  return XXH64_digest(reinterpret_cast<const XXH64_state_t*>(state_.data()));
}

} // namespace ingot
