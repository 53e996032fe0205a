// Triangles and diagonals, and evenly spaced constants.
#include "frontend/library/arguments.h"

#include <ingot/functional/scope_of.h>
#include <ingot/functional/shapes.h>

#include <algorithm>
#include <cmath>

namespace ingot {

namespace {

/// Each element's diagonal, less `offset`, for the last two axes of x.
Tensor diagonalsOf(const Call& call, const Tensor& x, int64_t offset) {
  if (x.rank() < 2)
    call.reject("[..., rows, columns]", describe(x));
  const Scope scope = scopeOf(x);
  return scope.iota(x.size(-1)) -
         (unsqueeze(scope.iota(x.size(-2)), -1) + std::clamp(offset, -x.size(-2), x.size(-1)));
}

/// Each number is rounded once.
Tensor evenlySpaced(const Scope& scope, int64_t count, const std::function<double(double)>& at) {
  scope.iota(count); // Refuses a count that no tensor has.
  std::vector<float> numbers(count);
  for (int64_t i = 0; i < count; ++i)
    numbers[i] = static_cast<float>(at(static_cast<double>(i)));
  return scope.constant({count}, numbers);
}

} // namespace

Tensor tril(const Tensor& x, int64_t offset, Here here) {
  const Call call("tril", here);
  return where(diagonalsOf(call, x, offset) <= 0, x, 0);
}

Tensor triu(const Tensor& x, int64_t offset, Here here) {
  const Call call("triu", here);
  return where(diagonalsOf(call, x, offset) >= 0, x, 0);
}

Tensor diagonal(const Tensor& x, int64_t offset, int rows, int columns, Here here) {
  const Call call("diagonal", here);
  rows = call.axisOf(x, rows);
  columns = call.axisOf(x, columns);
  const int64_t height = x.size(rows);
  const int64_t width = x.size(columns);
  if (rows == columns || offset <= -height || offset >= width)
    call.reject(fmt::format("two axes of {} and one of their diagonals", describe(x)),
                fmt::format("the axes {} and {} and the offset {}", rows, columns, offset));
  const Tensor matrices = moveAxis(moveAxis(x, rows, -1), columns - (columns > rows ? 1 : 0), -1);
  const int64_t count =
      offset < 0 ? std::min(height + offset, width) : std::min(height, width - offset);
  const int64_t start = offset < 0 ? -offset * width : offset;
  return slice(flatten(matrices, -2), -1, start, start + (count - 1) * (width + 1) + 1, width + 1);
}

Tensor diagEmbed(const Tensor& x, Here here) {
  const Call call("diagEmbed", here);
  const Tensor positions = scopeOf(x).iota(x.size(-1));
  return where(positions == unsqueeze(positions, -1), unsqueeze(x, -1), 0);
}

Tensor eye(const Scope& scope, int64_t size, Here here) {
  const Call call("eye", scope, here);
  return oneHot(scope, scope.iota(size), size);
}

Tensor arange(const Scope& scope, double start, double stop, double step, Here here) {
  const Call call("arange", scope, here);
  const double count = std::ceil((stop - start) / step);
  if (!(count >= 1 && count <= INT32_MAX))
    call.reject("a range of 1 to 2^31 - 1 numbers",
                fmt::format("{} to {} in steps of {}", start, stop, step));
  return evenlySpaced(scope, static_cast<int64_t>(count),
                      [&](double i) { return start + i * step; });
}

Tensor linspace(const Scope& scope, double start, double stop, int64_t count, Here here) {
  const Call call("linspace", scope, here);
  const auto gaps = static_cast<double>(std::max<int64_t>(count - 1, 1));
  return evenlySpaced(scope, count, [&](double i) { return std::lerp(start, stop, i / gaps); });
}

} // namespace ingot
