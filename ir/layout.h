#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/SmallVector.h>

#include <cstdint>
#include <optional>

namespace ingot::ir {

using Dims = llvm::SmallVector<int64_t, 4>;

int64_t product(llvm::ArrayRef<int64_t> sizes);

/// An index map: point i of a space with these `sizes` stands for the element at row-major position
/// `offset + dot(i, strides)` of some tensor. An axis of size 1 has stride 0, so that equal maps
/// compare equal.
struct Layout {
  Layout() = default;
  Layout(llvm::ArrayRef<int64_t> sizes, llvm::ArrayRef<int64_t> strides, int64_t offset = 0);

  /// Each point is the element at its own position.
  static Layout dense(llvm::ArrayRef<int64_t> sizes);
  /// Each line along `axis` is one element: where a reduction puts its result.
  static Layout reduced(llvm::ArrayRef<int64_t> sizes, int64_t axis);

  /// Given that this maps into the result of `view`, maps on into the view's operand.
  ///
  /// That is not always a Layout. A [3] broadcast to [2, 3] has strides (0, 1). Seen from the space
  /// [2, 3] or [2, 1, 3] it keeps them, but from the space [6] it would need i mod 3.
  std::optional<Layout> through(const Layout& view) const;

  /// The greatest position that a point maps to.
  int64_t last() const;

  bool operator==(const Layout&) const = default;

  Dims sizes;
  Dims strides;
  int64_t offset = 0;
};

} // namespace ingot::ir
