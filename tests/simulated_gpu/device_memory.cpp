#include "tests/simulated_gpu/device_memory.h"

#include <fmt/format.h>

namespace ingot::sim {

std::vector<std::byte> poisonedBytes(size_t count) {
  return std::vector<std::byte>(count, kPoison);
}

uint64_t DeviceMemory::allocate(size_t bytes) {
  allocations_.push_back(poisonedBytes(bytes));
  usedBytes_ += bytes;
  return kFirstAddress + ((allocations_.size() - 1) << kOffsetBits);
}

bool DeviceMemory::release(uint64_t address) {
  const auto [number, offset] = split(address);
  if (offset != 0 || !find(address, 1))
    return false;
  usedBytes_ -= allocations_[number].size();
  allocations_[number] = std::vector<std::byte>();
  return true;
}

std::string DeviceMemory::describe(uint64_t address) const {
  // The nearest allocation, since a negative index leads to before its start.
  const uint64_t number = split(address + (uint64_t{1} << (kOffsetBits - 1))).number;
  if (number >= allocations_.size())
    return fmt::format("{:#x}, which is not device memory", address);
  if (allocations_[number].empty())
    return fmt::format("{:#x}, which has been freed", address);
  const auto offset = static_cast<int64_t>(address - kFirstAddress - (number << kOffsetBits));
  return fmt::format("offset {} of an allocation of {} bytes", offset, allocations_[number].size());
}

} // namespace ingot::sim
