#include "runtime/data/batch_buffer.h"

namespace ingot {

std::byte* BatchBuffer::reserve(size_t bytes) {
  if (arrays_.size() == batch_.size())
    arrays_.emplace_back();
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
