#pragma once

#include "runtime/base/checksum.h"
#include "runtime/base/file.h"

#include <utility>
#include <vector>

namespace ingot {

/// Writes a long array to a file, through a buffer of a fixed size.
class Spool {
public:
  /// Token files hold `checksum`, which depends on this size.
  static constexpr size_t kBufferBytes = 1 << 16;

  explicit Spool(File file) : file_(std::move(file)) { buffer_.reserve(kBufferBytes); }

  template <class Value> void append(const Value& value) {
    const auto bytes = std::as_bytes(std::span(&value, 1));
    buffer_.insert(buffer_.end(), bytes.begin(), bytes.end());
    if (buffer_.size() >= kBufferBytes)
      flush();
  }

  /// Writes out the rest.
  File& flush() {
    checksum_ = checksumOf(buffer_, checksum_);
    file_.write(buffer_);
    buffer_.clear();
    return file_;
  }

  /// The checksum of what has been written out.
  uint64_t checksum() const { return checksum_; }

private:
  File file_;
  std::vector<std::byte> buffer_;
  uint64_t checksum_ = 0;
};

} // namespace ingot
