// The commands of an entry that run several times, and the buffers that move from run to run.
#pragma once

#include "runtime/format/format.h"

#include <cstdint>
#include <functional>

namespace ingot {

/// Visits the entry's commands in the order that they run, each with its position in the list and
/// the number of times that it has run before.
void forEachRun(const format::Entry& entry,
                const std::function<void(uint32_t position, uint32_t run)>& visit);

/// Visits each command once, with the number of times that it runs.
void forEachCommand(const format::Entry& entry,
                    const std::function<void(const format::Command&, uint32_t times)>& visit);

/// The window that one of the command's buffers moves with, or null.
const format::Window* windowOf(const format::Command& command, const format::Buffer& buffer);

/// How many bytes the window has moved by the command's run number `run`.
inline int64_t displacement(const format::Window& window, uint32_t run) {
  const uint32_t position = run % window.period();
  return window.stride() * (window.reverse() ? window.period() - 1 - position : position);
}

/// Throws an InputError unless every run stays in the first `spaceBytes` of the first space.
void verifyRepeats(const format::Entry& entry, uint64_t spaceBytes, uint64_t strideAlignment);

} // namespace ingot
