#pragma once

#include "runtime/file.h"

#include <cstdint>
#include <span>

namespace ingot::cpu {

/// A program's one allocation: zeros, in huge pages where the system has them. A page costs no
/// memory until it is written.
class Arena {
public:
  /// Throws an InputError if the process may not have that much.
  explicit Arena(uint64_t bytes);

  std::span<uint8_t> bytes() const { return bytes_; }

private:
  Mapping addresses_;
  std::span<uint8_t> bytes_;
};

} // namespace ingot::cpu
