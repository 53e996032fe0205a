// Products of matrices and vectors.
#include "importer/calls/linear.h"
#include "importer/ops/integers.h"
#include "importer/ops/table.h"
#include "importer/recognize/recognize.h"

#include <ingot/functional/einsum.h>
#include <ingot/functional/reductions.h>
#include <ingot/functional/shapes.h>
#include <ingot/functions.h>
#include <ingot/grouped_matmul.h>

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
  if (a.isEmpty() || b.isEmpty())
    return c.full(c.shape(), 0, c.dtype());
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

/// beta self + alpha a b. A beta of 0 hides even a NaN.
Results addedProduct(const Call& c, const Value& a, const Value& b) {
  const double alpha = c.number("alpha", 1);
  const double beta = c.number("beta", 1);
  if (alpha == 1 && beta == 1 && c.dtype() == f32 && b.rank() == 2 &&
      c.self().shape() == Shape{b.size(1)} && !a.isEmpty())
    return linearLayer(a, b, c.self());
  const Value product = multiplied(c, a, b);
  return computedExactly(c, [&](DType dtype) {
    const auto times = [&](const Tensor& x, double factor) {
      return x * c.full({}, factor, c.dtype()).as(dtype).stored();
    };
    return pointwise(
        [&](Tensor y, Tensor addend) {
          return beta == 0 ? times(y, alpha) : times(y, alpha) + times(addend, beta);
        },
        product.as(dtype), c.self().as(dtype));
  });
}

/// A sum of matrix products is one product, of the matrices side by side.
Results addedBatch(const Call& c) {
  const Value& a = c.value("batch1");
  const Value& b = c.value("batch2");
  const int64_t terms = a.size(0) * a.size(2);
  if (terms == 0)
    return addedProduct(c, a, b);
  return addedProduct(c, a.transposed(0, 1).reshaped({a.size(1), terms}),
                      b.reshaped({terms, b.size(2)}));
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

/// x as a matrix, whose columns are the `summed` axes in their order.
Value matrixOf(const Value& x, const std::vector<int64_t>& summed) {
  Order order = naturalOrder(x.rank());
  int64_t terms = 1;
  for (const int64_t dim : x.rank() == 0 ? Shape() : summed) {
    const int axis = axisAmong(dim, x.rank());
    std::erase(order, axis);
    order.push_back(axis);
    terms *= x.size(axis);
  }
  return x.permuted(order).reshaped({elementCount(x.shape()) / std::max<int64_t>(terms, 1), terms});
}

Results contractedAlong(const Call& c, const Shape& own, const Shape& others) {
  Value a = c.self();
  Value b = c.value("other");
  // An axis of size 1 broadcasts.
  for (size_t i = 0; i < std::min(own.size(), others.size()); ++i) {
    Shape first = a.shape();
    Shape second = b.shape();
    int64_t& size = first.at(axisAmong(own[i], a.rank()));
    int64_t& other = second.at(axisAmong(others[i], b.rank()));
    size = other = std::max(size, other);
    a = a.expanded(first);
    b = b.expanded(second);
  }
  return computedExactly(c, [&](DType dtype) {
    return productOf(matrixOf(a.as(dtype), own), matrixOf(b.as(dtype), others).transposed())
        .reshaped(c.shape());
  });
}

Results innerProduct(const Call& c) {
  const Shape last = c.self().rank() == 0 || c.value("other").rank() == 0 ? Shape() : Shape{-1};
  return contractedAlong(c, last, last);
}

Results bilinear(const Call& c) {
  const Tensor y =
      einsum("...i,oij,...j->...o", {c.tensor("input1"), c.tensor("weight"), c.tensor("input2")});
  return c.has("bias") ? y + c.tensor("bias") : y;
}

/// What `bilinear` is decomposed into: each operand lacks the axes that its list names.
Results trilinear(const Call& c) {
  c.ignore("unroll_dim");
  const int rank = c.value("i1").rank() + static_cast<int>(c.integers("expand1").size());
  const auto lettersBut = [&](const char* name) {
    std::string letters = std::string("abcdefghijklmnopqrstuvwxyz").substr(0, rank);
    for (const int64_t axis : c.integers(name))
      std::erase(letters, 'a' + axisAmong(axis, rank));
    return letters;
  };
  return einsum(fmt::format("{},{},{}->{}", lettersBut("expand1"), lettersBut("expand2"),
                            lettersBut("expand3"), lettersBut("sumdim")),
                {c.tensor("i1"), c.tensor("i2"), c.tensor("i3")});
}

/// Without an axis, `cross` takes the first of size 3.
Results crossProduct(const Call& c) {
  const Shape& shape = c.shape();
  const int64_t first = std::ranges::find(shape, 3) - shape.begin();
  const int axis = c.axis("dim", c.name() == "cross" ? first : -1);
  return computedExactly(c, [&](DType dtype) {
    const Tensor a = c.operand("self", dtype).whole();
    const Tensor b = c.operand("other", dtype).whole();
    return roll(a, -1, axis) * roll(b, 1, axis) - roll(a, 1, axis) * roll(b, -1, axis);
  });
}

Results kronecker(const Call& c) {
  const auto spread = [&](const Value& x, size_t place) {
    Shape shape(2 * c.shape().size(), 1);
    for (int back = 1; back <= x.rank(); ++back)
      shape.at(shape.size() - (size_t{2} * back) + place) = x.size(-back);
    return x.reshaped(shape);
  };
  return computedExactly(c, [&](DType dtype) {
    return pointwise(std::multiplies(), spread(c.operand("self", dtype), 0),
                     spread(c.operand("other", dtype), 1))
        .reshaped(c.shape());
  });
}

/// Rows that are sorted by expert, times their experts' matrices.
Results byGroups(const Call& c) {
  const Value& matrices = c.value(c.has("mat2") ? "mat2" : "weight");
  if (!c.has("offs"))
    return multiplied(c, c.self(), matrices);
  if (c.self().rank() != 2 || matrices.rank() != 3)
    fail("{} can be imported only with [rows, inputs] and [groups, inputs, outputs]", c.name());
  return groupedMatmul(c.tensor("self"), matrices.whole(), c.tensor("offs"));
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
    {"addbmm", addedBatch},
    {"addr",
     [](const Call& c) {
       return addedProduct(c, withAxis(c.value("vec1"), false), withAxis(c.value("vec2"), true));
     }},
    {"tensordot",
     [](const Call& c) {
       return contractedAlong(c, c.integers("dims_self"), c.integers("dims_other"));
     }},
    {"inner", innerProduct},
    {"linalg_vecdot",
     [](const Call& c) -> Results {
       return sum(c.tensor("x") * c.tensor("y"), static_cast<int>(c.integer("dim", -1)));
     }},
    {"bilinear", bilinear},
    {"_trilinear", trilinear},
    {"cross", crossProduct},
    {"linalg_cross", crossProduct},
    {"kron", kronecker},
    {"_grouped_mm transformers.grouped_mm_fallback", byGroups},
};

} // namespace

std::span<const Op> productOps() { return kOps; }

} // namespace ingot::importer
