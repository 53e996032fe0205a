#include "tests/simulated_gpu/ptx/shared_memory.h"

#include "tests/simulated_gpu/ptx/lane_set.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

namespace ingot::sim {

namespace {

std::string race(std::string_view deed, SharedMemory::Accessor other) {
  return fmt::format("shared-memory race: thread {} {} it at PTX line {}, with no barrier since",
                     other.thread, deed, other.line);
}

} // namespace

SharedMemory::SharedMemory(size_t bytes, uint32_t granule, uint32_t threads)
    : bytes_(bytes), granuleBits_(std::countr_zero(granule)), cells_(bytes >> granuleBits_),
      met_(bytes > 0 ? threads : 0), fenced_(threads) {}

// What earlier blocks left is recognised by its age, so nothing needs clearing.
void SharedMemory::startBlock() { blockStart_ = barrierTime_ = ++now_; }

void SharedMemory::syncLanes(uint32_t warp, Mask lanes) {
  if (met_.empty())
    return;
  ++now_;
  for (const int lane : LaneSet(lanes))
    for (const int other : LaneSet(lanes))
      met_[warp * kWarpSize + lane][other] = now_;
}

std::optional<std::string> SharedMemory::record(Access access, size_t offset, size_t bytes,
                                                Accessor accessor) {
  for (Cell& cell : std::span(cells_).subspan(offset >> granuleBits_, bytes >> granuleBits_)) {
    const bool written = cell.written >= blockStart_;
    if (written && cell.inFlight)
      return fmt::format("shared-memory race: thread {} has not waited for its cp.async at PTX "
                         "line {}",
                         cell.writer.thread, cell.writer.line);
    if (!precedes(cell.writer.thread, cell.written, accessor.thread))
      return race("wrote", cell.writer);

    if (access == Access::read) {
      if (!written)
        return "read of shared memory that this block has not written";
      addReader(cell, accessor);
    } else {
      if (const std::optional<Accessor> reader = unorderedReader(cell, accessor.thread))
        return race("read", *reader);
      cell = {.written = now_, .writer = accessor, .inFlight = access == Access::copy};
    }
  }
  return std::nullopt;
}

void SharedMemory::finishCopy(size_t offset, size_t bytes) {
  for (Cell& cell : std::span(cells_).subspan(offset >> granuleBits_, bytes >> granuleBits_)) {
    cell.written = now_;
    cell.inFlight = false;
  }
}

bool SharedMemory::isFenced(size_t offset, size_t bytes) const {
  return std::ranges::all_of(
      std::span(cells_).subspan(offset >> granuleBits_, bytes >> granuleBits_),
      [&](const Cell& cell) { return cell.written < fenced_[cell.writer.thread]; });
}

bool SharedMemory::precedes(uint32_t earlier, Time time, uint32_t thread) const {
  return time < barrierTime_ || earlier == thread ||
         (earlier / kWarpSize == thread / kWarpSize && time < met_[thread][earlier % kWarpSize]);
}

std::optional<SharedMemory::Accessor> SharedMemory::unorderedReader(const Cell& cell,
                                                                    uint32_t thread) const {
  if (cell.read < barrierTime_)
    return std::nullopt;
  const uint32_t first = cell.reader.thread / kWarpSize * kWarpSize;
  for (const int lane : LaneSet(cell.readerLanes))
    if (!precedes(first + lane, cell.read, thread))
      return Accessor{first + lane, cell.reader.line};
  return cell.distantReader;
}

void SharedMemory::addReader(Cell& cell, Accessor reader) const {
  if (cell.read != now_ && !unorderedReader(cell, reader.thread)) {
    // A write that follows this read follows the earlier ones too.
    cell.readerLanes = 0;
    cell.distantReader.reset();
  } else if (cell.reader.thread / kWarpSize != reader.thread / kWarpSize) {
    cell.readerLanes = 0;
    cell.distantReader = cell.reader;
  }
  cell.read = now_;
  cell.reader = reader;
  cell.readerLanes |= Mask{1} << (reader.thread % kWarpSize);
}

} // namespace ingot::sim
