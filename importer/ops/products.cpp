// Products of matrices and vectors.
#include "importer/calls/linear.h"
#include "importer/ops/integers.h"
#include "importer/ops/table.h"
#include "importer/recognize/recognize.h"

#include <ingot/functional/einsum.h>
#include <ingot/functional/reductions.h>
#include <ingot/functional/shapes.h>
#include <ingot/functions.h>

#include <algorithm>

namespace ingot::importer {

namespace {

Value withAxis(const Value& x, bool isFirst) {
  Shape shape = x.shape();
  shape.insert(isFirst ? shape.begin() : shape.end(), 1);
  return x.reshaped(shape);
}

/// Of matrices, whose leading axes broadcast.
Value productOf(const Value& a, const Value& b) {
  // Models make rotary angles this way, and 16 bits would not hold their positions.
  if (a.size(-1) == 1)
    return pointwise(std::multiplies(), a, b);
  if (a.dtype() != f32)
    return sum(unsqueeze(a.whole(), -1) * unsqueeze(b.whole(), -3), -2);
  // A weight that was expanded over a batch is still one matrix.
  bool isOneMatrix = a.rank() >= b.rank();
  for (int axis = -3; isOneMatrix && axis >= -b.rank(); --axis)
    isOneMatrix = b.repeats(axis) && b.size(axis) <= a.size(axis);
  if (!isOneMatrix)
    return matmul(a.whole(), b.whole());
  Value matrix = b;
  for (int axis = 0; axis + 2 < b.rank(); ++axis)
    matrix = matrix.sliced(axis, 0, 1);
  return linearLayer(a, matrix.reshaped({b.size(-2), b.size(-1)}), {});
}

/// As `torch.matmul`.
Value multiplied(const Call& c, const Value& a, const Value& b) {
  if (const std::optional<Value> known = recognizeAttention(c, a, b))
    return *known;
  return computedExactly(c, [&](DType dtype) {
    const Value product = productOf((a.rank() == 1 ? withAxis(a, true) : a).as(dtype),
                                    (b.rank() == 1 ? withAxis(b, false) : b).as(dtype));
    return a.rank() == 1 || b.rank() == 1 ? product.reshaped(c.shape()) : product;
  });
}

Results product(const Call& c) {
  for (const char* name : {"other", "mat2", "vec", "tensor"})
    if (c.has(name))
      return multiplied(c, c.self(), c.value(name));
  fail("{} needs two operands", c.name());
}

/// beta self + alpha a b
Results addedProduct(const Call& c, const Value& a, const Value& b) {
  const double alpha = c.number("alpha", 1);
  const double beta = c.number("beta", 1);
  if (alpha == 1 && beta == 1 && c.dtype() == f32 && b.rank() == 2 &&
      c.self().shape() == Shape{b.size(1)})
    return linearLayer(a, b, c.self());
  return pointwise(
      [&](Tensor y, Tensor addend) { return beta == 0 ? y * alpha : y * alpha + addend * beta; },
      multiplied(c, a, b), c.self());
}

Results linear(const Call& c) {
  const Value& weight = c.value("weight");
  const Value bias = c.has("bias") ? c.value("bias") : Value();
  if (weight.rank() == 2 && c.dtype() == f32 &&
      (!bias.defined() || bias.shape() == Shape{weight.size(0)}))
    return linearLayer(c.self(), weight.transposed(), bias);
  const Value y = multiplied(c, c.self(), weight.rank() == 2 ? weight.transposed() : weight);
  return bias.defined() ? pointwise(std::plus(), y, bias) : y;
}

Results contracted(const Call& c) {
  c.ignore("path");
  const std::vector<Value> operands = c.values("tensors");
  if (const std::optional<Value> known = recognizeAttention(c))
    return *known;
  std::string equation = c.text("equation");
  std::erase(equation, ' ');
  std::vector<Tensor> tensors;
  tensors.reserve(operands.size());
  for (const Value& operand : operands)
    tensors.push_back(operand.whole());
  return einsum(equation, tensors);
}

Results distances(const Call& c) {
  c.ignore("compute_mode");
  return cdist(c.tensor("x1"), c.tensor("x2"), c.number("p", 2));
}

Results cosines(const Call& c) {
  const Shape shape = pointwise(std::plus(), c.value("x1"), c.value("x2")).shape();
  return cosineSimilarity(c.value("x1").expanded(shape).whole(),
                          c.value("x2").expanded(shape).whole(),
                          static_cast<int>(c.integer("dim", 1)), c.number("eps", 1e-8));
}

constexpr Op kOps[] = {
    {"matmul mm bmm mv dot vdot linalg_matmul", product},
    {"linear", linear},
    {"addmm", [](const Call& c) { return addedProduct(c, c.value("mat1"), c.value("mat2")); }},
    {"addmv", [](const Call& c) { return addedProduct(c, c.value("mat"), c.value("vec")); }},
    {"baddbmm",
     [](const Call& c) { return addedProduct(c, c.value("batch1"), c.value("batch2")); }},
    {"outer ger",
     [](const Call& c) -> Results {
       return multiplied(c, withAxis(c.self(), false), withAxis(c.value("vec2"), true));
     }},
    {"einsum", contracted},
    {"cdist _cdist_forward", distances},
    {"cosine_similarity", cosines},
};

} // namespace

std::span<const Op> productOps() { return kOps; }

} // namespace ingot::importer
