#include "runtime/data/page_window.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

namespace ingot {

namespace {

/// A fault maps its neighbours too, but none beyond the page table that it lies in.
constexpr uintptr_t kTableBytes = 2 << 20;

void release(std::span<uint8_t> pages) {
  if (!pages.empty())
    madvise(pages.data(), pages.size(), MADV_DONTNEED);
}

} // namespace

PageWindow::~PageWindow() { release(pages_); }

void PageWindow::cover(const Mapping& file, std::span<const std::byte> bytes) {
  if (bytes.empty())
    return;
  const auto base = reinterpret_cast<uintptr_t>(file.get());
  const auto start = reinterpret_cast<uintptr_t>(bytes.data());
  const uintptr_t first = std::max(base, start & ~(kTableBytes - 1));
  const uintptr_t end = std::min(base + file.get_deleter().bytes,
                                 ((start + bytes.size() - 1) | (kTableBytes - 1)) + 1);
  const std::span pages(file.get() + (first - base), end - first);

  const std::scoped_lock lock(mutex_);
  if (pages.data() != pages_.data() || pages.size() != pages_.size())
    release(std::exchange(pages_, pages));
}

} // namespace ingot
