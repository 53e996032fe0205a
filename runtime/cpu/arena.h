#pragma once

#include "runtime/base/file.h"

#include <cstdint>
#include <span>

namespace ingot::cpu {

/// A program's one allocation: zeros, in huge pages where the system has them. A page costs no
/// memory until it is written.
class Arena {
public:
  /// Throws an InputError unless each of so many `processes` on this machine can have that much.
  explicit Arena(uint64_t bytes, int processes = 1);

  std::span<uint8_t> bytes() const { return bytes_; }

private:
  Mapping addresses_;
  std::span<uint8_t> bytes_;
};

} // namespace ingot::cpu
