#include "tests/simulated_gpu/ptx/addressing.h"

#include <algorithm>

namespace ingot::sim {

namespace {

/// The sectors of global memory that one instruction of a warp touches.
class Transaction {
public:
  /// An aligned access of at most 16 bytes lies within one sector.
  void add(uint64_t address, uint32_t bytes) {
    requestedBytes_ += bytes;
    const uint64_t sector = address / kSectorBytes;
    if (count_ == 0 || sector > highest_)
      sectors_[count_++] = highest_ = sector;
    else if (sector != highest_ && std::count(sectors_, sectors_ + count_, sector) == 0)
      sectors_[count_++] = sector;
  }

  void countIn(Statistics& statistics) const {
    statistics.requestedBytes += std::min(requestedBytes_, count_ * kSectorBytes);
    statistics.sectorBytes += count_ * kSectorBytes;
  }

private:
  static constexpr uint64_t kSectorBytes = 32;

  uint64_t sectors_[kWarpSize];
  uint64_t count_ = 0;
  uint64_t highest_ = 0;
  uint64_t requestedBytes_ = 0;
};

/// One lane's part of a reference, with a generic address resolved.
struct Target {
  int lane;
  Space space;
  uint64_t address;
};

Target targetOf(const Warp& warp, const Reference& reference, int lane) {
  const uint64_t address = warp.wide(reference.address, lane);
  if (reference.space != Space::generic)
    return {lane, reference.space, address};
  for (const Space space : {Space::shared, Space::local, Space::param})
    if (address >> DeviceMemory::kOffsetBits == windowOf(space) >> DeviceMemory::kOffsetBits)
      return {lane, space, address - windowOf(space)};
  return {lane, Space::global, address};
}

[[noreturn]] void refuse(const Warp& warp, const Reference& reference, Target target,
                         CUresult error, std::string_view place) {
  warp.fault(error, target.lane,
             fmt::format("{} {} of {} bytes of {} memory at {}",
                         error == CUDA_ERROR_MISALIGNED_ADDRESS ? "misaligned" : "out-of-bounds",
                         reference.access == Access::read ? "read" : "write", reference.bytes,
                         nameOf(target.space), place));
}

std::string describe(const Segments& segments, uint64_t address) {
  const Segments::Segment* segment = segments.nearest(address);
  if (!segment)
    return fmt::format("{:#x}", address);
  return fmt::format("offset {} of a variable of {} bytes",
                     static_cast<int64_t>(address - segment->address), segment->bytes);
}

std::byte* locateVariable(Warp& warp, const Reference& reference, Target target) {
  Block& block = warp.block;
  const Segments& segments = target.space == Space::shared  ? block.sharedSegments
                             : target.space == Space::local ? block.kernel.local
                                                            : block.kernel.parameters;
  const std::optional<size_t> offset = segments.find(target.address, reference.bytes);
  if (!offset)
    refuse(warp, reference, target, CUDA_ERROR_ILLEGAL_ADDRESS, describe(segments, target.address));

  if (target.space == Space::local)
    return warp.local(target.lane) + *offset;
  if (target.space == Space::param) {
    if (reference.access != Access::read)
      warp.fault(CUDA_ERROR_ILLEGAL_ADDRESS, target.lane, "write to a kernel parameter");
    return const_cast<std::byte*>(&block.launch.parameters[*offset]);
  }
  if (const std::optional<std::string> problem = block.shared.record(
          reference.access, *offset, reference.bytes, {warp.thread(target.lane), reference.line}))
    warp.fault(CUDA_ERROR_LAUNCH_FAILED, target.lane, *problem);
  return block.shared.data() + *offset;
}

} // namespace

Pointers locate(Warp& warp, const Reference& reference, Mask lanes) {
  DeviceMemory& global = warp.block.global;
  Pointers pointers;
  Transaction transaction;
  for (const int lane : LaneSet(lanes)) {
    const Target target = targetOf(warp, reference, lane);
    if ((target.address & (reference.bytes - 1)) != 0)
      refuse(warp, reference, target, CUDA_ERROR_MISALIGNED_ADDRESS,
             fmt::format("{:#x}", target.address));
    if (target.space != Space::global) {
      pointers[lane] = locateVariable(warp, reference, target);
      continue;
    }
    const uint32_t bytes = reference.extent ? warp[*reference.extent][lane] : reference.bytes;
    pointers[lane] = global.find(target.address, bytes);
    if (!pointers[lane])
      refuse(warp, reference, target, CUDA_ERROR_ILLEGAL_ADDRESS, global.describe(target.address));
    transaction.add(target.address, bytes);
  }
  transaction.countIn(warp.block.statistics);
  return pointers;
}

} // namespace ingot::sim
