// Checkpoints hold fingerprints of their data, so a change to how a fingerprint is computed would
// make old checkpoints refuse their own data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>

namespace ingot {

/// A checksum of some contents and of all that decides how they are read.
uint64_t fingerprintOf(uint64_t contents, std::initializer_list<int64_t> settings);

/// The checksum that checkpoints of release 0.1 hold of a sequence of `size` items, whose bytes
/// `read` gives. It covers at most 2^24 items, in evenly spread runs. `Data::matches` still accepts
/// it.
uint64_t sampledChecksum(
    int64_t size, uint64_t seed,
    const std::function<std::span<const std::byte>(int64_t offset, int64_t count)>& read);

} // namespace ingot
