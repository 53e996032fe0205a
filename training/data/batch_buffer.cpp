#include "training/data/batch_buffer.h"

#include <algorithm>

namespace ingot {

std::byte* BatchBuffer::reserve(const std::string& name, size_t bytes) {
  if (arrays_.size() == batch_.size())
    arrays_.emplace_back();
  if (const auto place = places_.find(name);
      place != places_.end() && place->second.size() == bytes) {
    std::ranges::fill(place->second, std::byte{0});
    return place->second.data();
  }
  std::vector<std::byte>& array = arrays_[batch_.size()];
  array.resize(bytes);
  return array.data();
}

std::span<std::byte> addElements(BatchBuffer& buffer, const std::string& name, DType dtype,
                                 size_t count) {
  if (dtype == f32)
    return std::as_writable_bytes(buffer.add<float>(name, count));
  if (dtype == i32)
    return std::as_writable_bytes(buffer.add<int32_t>(name, count));
  return std::as_writable_bytes(buffer.add<uint8_t>(name, count));
}

} // namespace ingot
