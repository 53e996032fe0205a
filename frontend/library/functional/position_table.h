#pragma once

#include <ingot/functional/scope_of.h>

#include <vector>

namespace ingot::inline library {

/// An i32 constant in the graph of x, whose element at each row-major position is `of` that
/// position. A gather need not check such indices at run time.
template <class Function> Tensor positionTable(const Tensor& x, const Shape& shape, Function of) {
  std::vector<int32_t> table(elementCount(shape));
  for (int64_t i = 0; i < std::ssize(table); ++i)
    table[i] = static_cast<int32_t>(of(i));
  return scopeOf(x).constant(shape, table);
}

} // namespace ingot::inline library
