// Checkpoints hold fingerprints, so a change to how they are taken would make old ones refuse
// their own data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

namespace ingot {

/// A checksum of a sequence of `size` items, of which `read` gives the bytes. It covers 2^24 items
/// at most, in evenly spread runs, so that a corpus of terabytes costs no more than a small one.
uint64_t sampledChecksum(
    int64_t size, uint64_t seed,
    const std::function<std::span<const std::byte>(int64_t offset, int64_t count)>& read);

} // namespace ingot
