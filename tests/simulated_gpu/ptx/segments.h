// The variables of a kernel's shared, local or parameter space.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace ingot::sim {

/// Variables are stored side by side, but their addresses lie far apart and are no more aligned
/// than declared. So an overrun of one array is not an access to the next.
class Segments {
public:
  struct Segment {
    uint32_t address;
    /// In the storage.
    size_t offset;
    size_t bytes;
  };

  /// Returns the variable's address.
  uint32_t add(size_t bytes, uint32_t alignment) {
    const auto address =
        static_cast<uint32_t>(((segments_.size() + 1) << kSpacingBits) + alignment);
    segments_.push_back({address, (totalBytes() + alignment - 1) / alignment * alignment, bytes});
    return address;
  }

  void resizeLast(size_t bytes) { segments_.back().bytes = bytes; }

  /// The offset in the storage, if one variable holds all of the range.
  std::optional<size_t> find(uint64_t address, size_t bytes) const {
    const Segment* segment = nearest(address);
    if (!segment || address < segment->address ||
        address - segment->address + bytes > segment->bytes)
      return std::nullopt;
    return segment->offset + (address - segment->address);
  }

  const Segment* nearest(uint64_t address) const {
    const uint64_t number = ((address + (1 << (kSpacingBits - 1))) >> kSpacingBits) - 1;
    return number < segments_.size() ? &segments_[number] : nullptr;
  }

  const std::vector<Segment>& all() const { return segments_; }

  size_t totalBytes() const {
    return segments_.empty() ? 0 : segments_.back().offset + segments_.back().bytes;
  }

private:
  /// More than twice what any of these spaces can hold.
  static constexpr int kSpacingBits = 21;

  std::vector<Segment> segments_;
};

} // namespace ingot::sim
