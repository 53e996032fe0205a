// The simulated GPU's global memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace ingot::sim {

/// What memory holds until it is written: a NaN in every float format, and -1 as an index.
constexpr std::byte kPoison{0xff};

std::vector<std::byte> poisonedBytes(size_t count);

/// The high bits of an address number its allocation, and numbers are never reused. So an access
/// that overruns one allocation, or outlives it, cannot land in another, and the host cannot follow
/// a device pointer.
class DeviceMemory {
public:
  static constexpr int kOffsetBits = 40;

  uint64_t allocate(size_t bytes);
  /// False unless a live allocation starts at `address`.
  bool release(uint64_t address);
  size_t usedBytes() const { return usedBytes_; }

  /// Null unless one allocation holds all of the range.
  std::byte* find(uint64_t address, size_t bytes) {
    const auto [number, offset] = split(address);
    if (number >= allocations_.size())
      return nullptr;
    std::vector<std::byte>& storage = allocations_[number];
    return offset < storage.size() && bytes <= storage.size() - offset ? &storage[offset] : nullptr;
  }

  /// Says where an address that `find` refused lies.
  std::string describe(uint64_t address) const;

private:
  /// Allocations start on an odd multiple of 256: as aligned as CUDA promises, and no more.
  static constexpr uint64_t kFirstAddress = (uint64_t{1} << 48) + 256;

  struct Place {
    uint64_t number;
    uint64_t offset;
  };

  static Place split(uint64_t address) {
    const uint64_t distance = address - kFirstAddress;
    return {distance >> kOffsetBits, distance % (uint64_t{1} << kOffsetBits)};
  }

  /// Empty once released.
  std::vector<std::vector<std::byte>> allocations_;
  size_t usedBytes_ = 0;
};

} // namespace ingot::sim
