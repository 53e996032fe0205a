#include <ingot/data.h>

namespace ingot {

std::byte* BatchBuffer::reserve(size_t bytes) {
  if (arrays_.size() == batch_.size())
    arrays_.emplace_back();
  std::vector<std::byte>& array = arrays_[batch_.size()];
  array.resize(bytes);
  return array.data();
}

} // namespace ingot
