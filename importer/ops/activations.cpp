// Activations and softmax.
#include "importer/ops/table.h"

#include <ingot/functional/activations.h>
#include <ingot/functional/elementwise.h>
#include <ingot/functional/reductions.h>
#include <ingot/functions.h>

#include <cmath>
#include <limits>

namespace ingot::importer {

namespace {

template <Tensor (*Function)(const Tensor&, Here)> Results plain(const Call& c) {
  return pointwise([&](Tensor x) { return Function(x, c.here); }, c.self());
}

Results rectified(const Call& c) {
  return pointwise([](Tensor x) { return x.dtype() == f32 ? relu(x) : maximum(x, 0); }, c.self());
}

Results bounded(const Call& c, double low, double high) {
  return pointwise(
      [&](Tensor x) {
        return x.dtype() == f32 ? hardTanh(x, low, high)
                                : clamp(x, std::trunc(low), std::trunc(high));
      },
      c.self());
}

/// scale x above 0, and else scale alpha (exp(inner x) - 1).
Results exponentialLinear(const Call& c, double alpha, double scale, double inner) {
  return pointwise(
      [&](Tensor x) {
        const Tensor y = inner == 1 ? elu(x, alpha) : where(x > 0, x, elu(x * inner, alpha));
        return scale == 1 ? y : y * scale;
      },
      c.self());
}

Results softened(const Call& c) {
  const double beta = c.number("beta", 1);
  const double threshold = c.number("threshold", 20);
  return pointwise(
      [&](Tensor x) { return where(x * beta > threshold, x, softplus(x * beta) / beta); },
      c.self());
}

Results learntSlope(const Call& c) {
  Shape shape(c.self().rank(), 1);
  const Value& weight = c.value("weight");
  if (shape.size() > 1)
    shape[1] = elementCount(weight.shape());
  return pointwise([](Tensor x, Tensor slope) { return leakyRelu(x, slope); }, c.self(),
                   weight.reshaped(shape));
}

template <Tensor (*Function)(const Tensor&, int, Here)> Results alongAxis(const Call& c) {
  c.ignore("half_to_float");
  return c.operand("self", f32).along(c.axis(), [&](const Tensor& x, int axis) {
    return Function(x, axis, c.here);
  });
}

/// Zeros for a row that is all -infinity.
Tensor safeSoftmax(const Tensor& x, int axis, Here /*here*/) {
  const Tensor isHidden = all(x == -std::numeric_limits<double>::infinity(), keep(axis));
  return where(isHidden, 0, softmax(where(isHidden, 0, x), axis));
}

/// 0 within "lambd" of 0. Beyond it, the soft form is nearer to 0 by as much.
template <bool IsSoft> Results shrunk(const Call& c) {
  const double margin = c.number("lambd", 0.5);
  return pointwise(
      [&](Tensor x) { return where(abs(x) <= margin, 0, IsSoft ? x - margin * sign(x) : x); },
      c.self());
}

constexpr Op kOps[] = {
    {"relu", rectified},
    {"silu", plain<silu>},
    {"mish", plain<mish>},
    {"selu", plain<selu>},
    {"hardsigmoid", plain<hardSigmoid>},
    {"hardswish", plain<hardSwish>},
    {"log_sigmoid log_sigmoid_forward", plain<logSigmoid>},
    {"gelu",
     [](const Call& c) {
       return c.text("approximate") == "tanh" ? plain<gelu>(c) : plain<geluErf>(c);
     }},
    {"hardtanh",
     [](const Call& c) { return bounded(c, c.number("min_val", -1), c.number("max_val", 1)); }},
    {"relu6", [](const Call& c) { return bounded(c, 0, 6); }},
    {"elu",
     [](const Call& c) {
       return exponentialLinear(c, c.number("alpha", 1), c.number("scale", 1),
                                c.number("input_scale", 1));
     }},
    {"celu",
     [](const Call& c) {
       return exponentialLinear(c, c.number("alpha", 1), 1, 1 / c.number("alpha", 1));
     }},
    {"leaky_relu",
     [](const Call& c) -> Results {
       const double slope = c.number("negative_slope", 0.01);
       return pointwise([&](Tensor x) { return leakyRelu(x, slope); }, c.self());
     }},
    {"prelu", learntSlope},
    {"softplus", softened},
    {"threshold",
     [](const Call& c) -> Results {
       return pointwise([](Tensor x, Tensor least, Tensor v) { return where(x <= least, v, x); },
                        c.self(), c.operand("threshold", c.dtype()), c.operand("value", c.dtype()));
     }},
    {"glu",
     [](const Call& c) -> Results {
       return c.self().along(c.axis("dim", -1), [](Tensor x, int axis) { return glu(x, axis); });
     }},
    {"softmax _softmax special_softmax", alongAxis<softmax>},
    {"_safe_softmax", alongAxis<safeSoftmax>},
    {"log_softmax _log_softmax special_log_softmax", alongAxis<logSoftmax>},
    {"softshrink", shrunk<true>},
    {"hardshrink", shrunk<false>},
};

} // namespace

std::span<const Op> activationOps() { return kOps; }

} // namespace ingot::importer
