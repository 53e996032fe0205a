// Checkpoints hold fingerprints, so a change to how they are taken would make old ones refuse
// their own data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>

namespace ingot {

/// A checksum of some contents and of all that decides how they are read.
uint64_t fingerprintOf(uint64_t contents, std::initializer_list<int64_t> settings);

/// What checkpoints of release 0.1 hold of a sequence of `size` items, of which `read` gives the
/// bytes. It covers 2^24 items at most, in evenly spread runs. `Data::matches` still takes it.
uint64_t sampledChecksum(
    int64_t size, uint64_t seed,
    const std::function<std::span<const std::byte>(int64_t offset, int64_t count)>& read);

} // namespace ingot
