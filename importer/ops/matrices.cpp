// Triangles and diagonals.
#include "importer/ops/integers.h"
#include "importer/ops/table.h"

#include <ingot/functional/shapes.h>

#include <algorithm>

namespace ingot::importer {

namespace {

template <bool IsLower> Results triangle(const Call& c) {
  const Value& x = c.self();
  const Tensor distance = c.scope.iota(x.size(-1)) - unsqueeze(c.scope.iota(x.size(-2)), 1);
  const double offset = std::clamp<double>(c.number("diagonal", 0), INT32_MIN, INT32_MAX);
  return pointwise([](Tensor t, Tensor kept) { return where(kept, t, 0); }, x,
                   Value(IsLower ? distance <= offset : distance >= offset));
}

/// The positions of a triangle's elements, row by row: [2, count].
template <bool IsLower> Results trianglePositions(const Call& c) {
  const int64_t columns = c.integer("col");
  const int64_t offset = std::clamp<int64_t>(c.integer("offset", 0), INT32_MIN, INT32_MAX);
  const int64_t height = c.integer("row");
  const int64_t count = c.shape().at(1);
  if (std::max({count, height, columns}) > int64_t{1} << 26)
    fail("{} cannot be imported with more than 2^26 positions", c.name());
  std::vector<int32_t> rows;
  std::vector<int32_t> within;
  for (int32_t row = 0; row < height && std::ssize(rows) <= count; ++row) {
    const int64_t end = IsLower ? std::min(row + offset + 1, columns) : columns;
    for (int64_t i = IsLower ? 0 : std::max<int64_t>(row + offset, 0); i < end; ++i) {
      rows.push_back(row);
      within.push_back(static_cast<int32_t>(i));
    }
  }
  return stack({c.scope.constant({count}, rows), c.scope.constant({count}, within)});
}

/// `outside` [..., rows, columns], with the last axis of x on one of its diagonals.
Tensor withDiagonal(const Call& c, const Value& outside, const Tensor& x, int64_t offset) {
  const int64_t columns = outside.size(-1);
  const int64_t before = std::max<int64_t>(offset, 0);
  const Tensor byColumn = pad(x, -1, before, columns - before - x.size(-1));
  const Tensor distance = c.scope.iota(columns) - unsqueeze(c.scope.iota(outside.size(-2)), 1);
  return where(distance == offset, unsqueeze(byColumn, -2), outside.whole());
}

/// The axes of the call's result, with the two of its matrices last.
Order matricesLast(const Call& c, int64_t first, int64_t second) {
  const auto rank = static_cast<int>(c.shape().size());
  Order order = naturalOrder(rank);
  for (const int64_t dim : {c.integer("dim1", first), c.integer("dim2", second)}) {
    std::erase(order, axisAmong(dim, rank));
    order.push_back(axisAmong(dim, rank));
  }
  return order;
}

Value embeddedDiagonal(const Call& c, const Tensor& x, int64_t offset) {
  const Order order = matricesLast(c, -2, -1);
  return {withDiagonal(c, c.full(c.shape(), 0, c.dtype()).permuted(order), x, offset), order};
}

Results scatteredDiagonal(const Call& c) {
  const Order order = matricesLast(c, 0, 1);
  const int64_t offset = c.integer("offset", 0);
  if (c.value("src").isEmpty())
    return c.self();
  return Value(
      withDiagonal(c, c.self().permuted(order), c.operand("src", c.dtype()).whole(), offset),
      order);
}

Results vectorOrDiagonal(const Call& c) {
  const int64_t offset = c.integer("diagonal", 0);
  return c.self().rank() == 1 ? embeddedDiagonal(c, c.tensor("self"), offset)
                              : diagonal(c.tensor("self"), offset);
}

Results blocks(const Call& c) {
  std::vector<Tensor> rows;
  int64_t start = 0;
  for (const Value& piece : c.values("tensors")) {
    const int64_t width = piece.rank() == 0 ? 1 : piece.size(-1);
    rows.push_back(pad(reshape(piece.as(c.dtype()).whole(), {-1, width}), 1, start,
                       c.shape().at(1) - start - width));
    start += width;
  }
  return concat(rows, 0);
}

constexpr Op kOps[] = {
    {"tril", triangle<true>},
    {"triu", triangle<false>},
    {"tril_indices", trianglePositions<true>},
    {"triu_indices", trianglePositions<false>},
    {"diagonal",
     [](const Call& c) -> Results {
       return diagonal(c.tensor("self"), c.integer("offset", 0), c.axis("dim1", 0),
                       c.axis("dim2", 1));
     },
     Kind::view},
    {"linalg_diagonal",
     [](const Call& c) -> Results {
       return diagonal(c.tensor("self"), c.integer("offset", 0), c.axis("dim1", -2),
                       c.axis("dim2", -1));
     },
     Kind::view},
    {"diagonal_scatter", scatteredDiagonal},
    {"diag", vectorOrDiagonal},
    {"diag_embed",
     [](const Call& c) -> Results {
       return embeddedDiagonal(c, c.tensor("self"), c.integer("offset", 0));
     }},
    {"diagflat",
     [](const Call& c) -> Results {
       return embeddedDiagonal(c, reshape(c.tensor("self"), {-1}), c.integer("offset", 0));
     }},
    {"trace",
     [](const Call& c) -> Results {
       return computedExactly(
           c, [&](DType dtype) { return sum(diagonal(c.operand("self", dtype).whole())); });
     }},
    {"block_diag", blocks},
};

} // namespace

std::span<const Op> matrixOps() { return kOps; }

} // namespace ingot::importer
