// From the addresses in a warp's registers to the host's memory, checking every access.
#pragma once

#include "tests/simulated_gpu/ptx/warp.h"

namespace ingot::sim {

/// Where a space lies among generic addresses: below all of device memory.
constexpr uint64_t windowOf(Space space) {
  return space == Space::global ? 0 : static_cast<uint64_t>(space) << DeviceMemory::kOffsetBits;
}

struct Reference {
  Space space;
  /// A 64-bit register.
  Register address;
  uint32_t bytes;
  Access access;
  uint32_t line;
  /// A register that says how many of the bytes each lane touches, if not all.
  std::optional<Register> extent;
};

using Pointers = std::array<std::byte*, kWarpSize>;

/// Faults on an access that is misaligned, out of bounds or racing, and counts the transactions.
Pointers locate(Warp& warp, const Reference& reference, Mask lanes);

/// For an instruction whose first operand is its address.
inline Pointers locate(Warp& warp, const Instruction& instruction, Access access, Mask lanes) {
  return locate(
      warp,
      {instruction.space, instruction.operands[0], instruction.bytes, access, instruction.line},
      lanes);
}

} // namespace ingot::sim
