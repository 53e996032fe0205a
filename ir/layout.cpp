#include "ir/layout.h"

#include <llvm/ADT/STLExtras.h>

#include <numeric>

namespace ingot::ir {
namespace {

/// The same map over the fewest axes.
Layout coalesced(const Layout& layout) {
  Layout merged;
  merged.offset = layout.offset;
  for (auto [size, stride] : llvm::zip(layout.sizes, layout.strides)) {
    if (size == 1)
      continue;
    if (!merged.sizes.empty() && merged.strides.back() == size * stride) {
      merged.sizes.back() *= size;
      merged.strides.back() = stride;
    } else {
      merged.sizes.push_back(size);
      merged.strides.push_back(stride);
    }
  }
  return merged;
}

} // namespace

int64_t product(llvm::ArrayRef<int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies<>());
}

Layout::Layout(llvm::ArrayRef<int64_t> sizes, llvm::ArrayRef<int64_t> strides, int64_t offset)
    : sizes(sizes), strides(strides), offset(offset) {
  for (auto [size, stride] : llvm::zip(this->sizes, this->strides))
    if (size == 1)
      stride = 0;
}

Layout Layout::dense(llvm::ArrayRef<int64_t> sizes) {
  Dims strides;
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    strides.push_back(product(sizes.drop_front(axis + 1)));
  return {sizes, strides};
}

Layout Layout::reduced(llvm::ArrayRef<int64_t> sizes, int64_t axis) {
  Dims kept(sizes);
  kept[axis] = 1;
  return {sizes, dense(kept).strides};
}

// Write this layout's offset and strides as numbers whose digits are indices of the view's axes. If
// no point of the space makes a digit carry, each digit, and so the whole map, stays linear.
std::optional<Layout> Layout::through(const Layout& view) const {
  const Layout inner = coalesced(view);
  Dims composed(sizes.size(), 0);
  int64_t start = inner.offset;
  int64_t place = 1;
  for (auto [radix, step] : llvm::reverse(llvm::zip(inner.sizes, inner.strides))) {
    int64_t greatest = offset / place % radix;
    start += greatest * step;
    for (auto [size, stride, sum] : llvm::zip(sizes, strides, composed)) {
      const int64_t digit = stride / place % radix;
      greatest += (size - 1) * digit;
      sum += digit * step;
    }
    if (greatest >= radix)
      return std::nullopt;
    place *= radix;
  }
  return Layout(sizes, composed, start);
}

int64_t Layout::last() const {
  int64_t position = offset;
  for (auto [size, stride] : llvm::zip(sizes, strides))
    position += (size - 1) * stride;
  return position;
}

} // namespace ingot::ir
