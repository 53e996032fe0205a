#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace ingot {

/// XXH64. Stored files hold its values, so it never changes.
uint64_t checksumOf(std::span<const std::byte> bytes, uint64_t seed = 0);

/// `checksumOf` for bytes that come in parts. Where they are cut makes no difference.
class Checksum {
public:
  Checksum();

  void add(std::span<const std::byte> bytes);
  uint64_t value() const;

private:
  /// xxHash's own state.
  std::array<uint64_t, 11> state_ = {};
};

} // namespace ingot
