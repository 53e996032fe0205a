#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ingot {

/// Throws an InputError unless `bytes` hold a program that this release can run, whose indices and
/// buffers are all in range. The rest of the runtime relies on that and checks none of them again.
/// Returns the bytes, migrated if their format is an earlier one.
std::vector<uint8_t> verifiedProgram(std::vector<uint8_t> bytes);

/// Whether `bytes` start as a program does, whatever follows.
bool looksLikeProgram(std::span<const uint8_t> bytes);

} // namespace ingot
