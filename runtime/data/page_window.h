#pragma once

#include "runtime/file.h"

#include <mutex>
#include <span>

namespace ingot {

/// Keeps mapped files from filling the process's resident memory. Only the pages around the last
/// read stay; the others go back to the system's cache, and come again when needed.
class PageWindow {
public:
  /// The mappings must outlive it.
  PageWindow() = default;
  PageWindow(const PageWindow&) = delete;
  PageWindow& operator=(const PageWindow&) = delete;
  ~PageWindow();

  /// Announces a read of `values`, which lie in `file`, and returns them.
  template <class Value> std::span<Value> moveTo(const Mapping& file, std::span<Value> values) {
    cover(file, std::as_bytes(values));
    return values;
  }

private:
  void cover(const Mapping& file, std::span<const std::byte> bytes);

  std::mutex mutex_;
  std::span<uint8_t> pages_;
};

} // namespace ingot
