// Norms of vectors and matrices, and distances.
#include "importer/ops/reducing.h"
#include "importer/ops/table.h"

#include <ingot/functional/indexing.h>
#include <ingot/functional/reductions.h>
#include <ingot/functional/shapes.h>

#include <cmath>

namespace ingot::importer {

namespace {

Value normOver(const Call& c, const std::vector<int>& axes, double order) {
  if (order != 0 && elementCount(c.self().shape()) == elementCount(c.shape()))
    return pointwise([](Tensor x) { return abs(x); }, c.operand("self", f32)).reshaped(c.shape());
  return reducedOver(c, c.operand("self", f32), axes,
                     [&](Tensor x, const Axes& all) { return vectorNorm(x, all, order); });
}

Results normOfVectors(const Call& c) {
  return normOver(c, c.axes(), c.number(c.has("p") ? "p" : "ord", 2));
}

/// Frobenius's, or the greatest or least sum of a row or a column.
Results normOfMatrices(const Call& c) {
  const std::vector<int64_t> dims = c.integers("dim", {-2, -1});
  const Order axes = {axisAmong(dims.front(), c.self().rank()),
                      axisAmong(dims.back(), c.self().rank())};
  if (!c.has("ord") || (c.isText("ord") && c.text("ord") == "fro"))
    return normOver(c, axes, 2);
  const double order = c.isText("ord") ? 2 : c.number("ord");
  if (std::abs(order) == 2)
    fail("a norm that needs singular values cannot be imported");
  const int summed = std::isinf(order) ? 1 : 0;
  const Tensor sums = sum(abs(c.tensor("self")), keep(axes[summed]));
  const int other = axes[1 - summed];
  return reshape(order > 0 ? max(sums, other) : min(sums, other), c.shape());
}

Results anyNorm(const Call& c) {
  return c.has("ord") && c.axes().size() == 2 ? normOfMatrices(c) : normOfVectors(c);
}

/// Shrinks each slice along "dim" whose norm is above "maxnorm".
Results renormed(const Call& c) {
  const Tensor x = c.tensor("self");
  Order others = naturalOrder(x.rank());
  std::erase(others, c.axis());
  const Tensor norm = vectorNorm(x, keep(others), c.number("p"));
  const double most = c.number("maxnorm");
  return x * where(norm > most, most / (norm + 1e-7), 1);
}

Results distances(const Call& c) {
  c.ignore("compute_mode");
  return cdist(c.tensor("x1"), c.tensor("x2"), c.number("p", 2));
}

Results cosines(const Call& c) {
  const Shape shape = pointwise(std::plus(), c.operand("x1", f32), c.operand("x2", f32)).shape();
  const auto operand = [&](const char* name) {
    return c.operand(name, f32).expanded(shape.empty() ? Shape{1} : shape).whole();
  };
  return cosineSimilarity(operand("x1"), operand("x2"), static_cast<int>(c.integer("dim", 1)),
                          c.number("eps", 1e-8));
}

Results rowDistances(const Call& c) {
  const Tensor gaps = c.operand("x1", f32).whole() - c.operand("x2", f32).whole();
  const Tensor rows = gaps.rank() == 0 ? unsqueeze(gaps, 0) : gaps;
  return reshape(vectorNorm(rows + c.number("eps", 1e-6), -1, c.number("p", 2)), c.shape());
}

/// The upper triangle of `cdist`, row by row.
Results distancesWithin(const Call& c) {
  const Tensor x = c.tensor("self");
  const int64_t count = x.size(0);
  const Tensor all = flatten(cdist(x, x, c.number("p", 2)));
  if (count * count > INT32_MAX)
    fail("pdist cannot be imported with {} rows", count);
  std::vector<int32_t> positions;
  for (int64_t row = 0; row < count; ++row)
    for (int64_t column = row + 1; column < count; ++column)
      positions.push_back(static_cast<int32_t>((row * count) + column));
  return indexSelect(all, 0, c.scope.constant({std::ssize(positions)}, positions));
}

constexpr Op kOps[] = {
    {"linalg_vector_norm norm frobenius_norm", normOfVectors},
    {"linalg_matrix_norm", normOfMatrices},
    {"linalg_norm", anyNorm},
    {"renorm", renormed},
    {"dist",
     [](const Call& c) -> Results {
       return vectorNorm(reshape(c.tensor("self") - c.tensor("other"), {-1}), {}, c.number("p", 2));
     }},
    {"pairwise_distance", rowDistances},
    {"pdist _pdist_forward", distancesWithin},
    {"cdist _cdist_forward", distances},
    {"cosine_similarity", cosines},
};

} // namespace

std::span<const Op> distanceOps() { return kOps; }

} // namespace ingot::importer
