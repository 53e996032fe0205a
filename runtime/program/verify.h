#pragma once

#include <cstdint>
#include <span>

namespace ingot {

/// Throws an InputError unless `bytes` hold a program that this release can run, whose indices and
/// buffers are all in range. The rest of the runtime relies on that and checks none of them again.
void verifyProgram(std::span<const uint8_t> bytes);

/// Whether `bytes` start as a program does, whatever follows.
bool looksLikeProgram(std::span<const uint8_t> bytes);

} // namespace ingot
