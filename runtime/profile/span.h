// What a device reports to a profile.
#pragma once

#include "runtime/format/format.h"

#include <chrono>
#include <cstdint>
#include <limits>

namespace ingot {

inline int64_t nowInNanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// A time in which one thread or stream worked on one command.
struct Span {
  static constexpr uint32_t kAllCalls = std::numeric_limits<uint32_t>::max();

  const format::Command* command = nullptr;
  /// Its position in a launch.
  uint32_t call = kAllCalls;
  /// The thread or the stream.
  uint32_t track = 0;
  /// As `nowInNanoseconds` counts.
  int64_t start = 0;
  int64_t end = 0;
  /// A matmul or attention ran in its library, and not as its fallback.
  bool isInLibrary = false;
};

} // namespace ingot
