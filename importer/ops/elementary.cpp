// Elementary functions of one tensor.
#include "importer/ops/table.h"

#include <ingot/functional/elementwise.h>
#include <ingot/functions.h>

#include <limits>

namespace ingot::importer {

namespace {

using Unary = Tensor (*)(const Tensor&, Here);

/// Integers become floats first.
template <Unary Function> Results ofFloats(const Call& c) {
  return pointwise([&](Tensor x) { return Function(x, c.here); }, c.operand("self", f32));
}

template <Unary Function> Results ofNumbers(const Call& c) {
  const DType dtype = c.dtypeOf("self") == f32 ? f32 : i32;
  return pointwise([&](Tensor x) { return Function(x, c.here); }, c.operand("self", dtype));
}

template <Unary Function> Results rounding(const Call& c) {
  return c.dtypeOf("self") == f32 ? ofFloats<Function>(c) : c.self();
}

Tensor reciprocal(const Tensor& x, Here /*here*/) { return 1 / x; }
Tensor fraction(const Tensor& x, Here /*here*/) { return x - trunc(x); }

Results finite(const Call& c) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  const double nan = c.number("nan", 0);
  const double high = c.number("posinf", kLargest);
  const double low = c.number("neginf", -kLargest);
  if (c.dtype() != f32)
    return c.self();
  return pointwise(
      [&](Tensor x) { return where(isNan(x), nan, where(isInf(x), where(x > 0, high, low), x)); },
      c.self());
}

constexpr Op kOps[] = {
    {"sqrt", ofFloats<sqrt>},
    {"rsqrt", ofFloats<rsqrt>},
    {"reciprocal", ofFloats<reciprocal>},
    {"exp", ofFloats<exp>},
    {"exp2 special_exp2", ofFloats<exp2>},
    {"expm1 special_expm1", ofFloats<expm1>},
    {"log", ofFloats<log>},
    {"log2", ofFloats<log2>},
    {"log10", ofFloats<log10>},
    {"log1p special_log1p", ofFloats<log1p>},
    {"sin", ofFloats<sin>},
    {"cos", ofFloats<cos>},
    {"tan", ofFloats<tan>},
    {"asin arcsin", ofFloats<asin>},
    {"acos arccos", ofFloats<acos>},
    {"atan arctan", ofFloats<atan>},
    {"sinh", ofFloats<sinh>},
    {"cosh", ofFloats<cosh>},
    {"tanh", ofFloats<tanh>},
    {"asinh arcsinh", ofFloats<asinh>},
    {"acosh arccosh", ofFloats<acosh>},
    {"atanh arctanh", ofFloats<atanh>},
    {"erf special_erf", ofFloats<erf>},
    {"sigmoid special_expit", ofFloats<sigmoid>},
    {"logit special_logit", ofFloats<logit>},
    {"frac", ofFloats<fraction>},
    {"floor", rounding<floor>},
    {"ceil", rounding<ceil>},
    {"trunc fix", rounding<trunc>},
    {"round", rounding<round>},
    {"sign sgn", ofNumbers<sign>},
    {"isnan", ofNumbers<isNan>},
    {"isinf", ofNumbers<isInf>},
    {"isfinite", ofNumbers<isFinite>},
    {"nan_to_num", finite},
};

} // namespace

std::span<const Op> elementaryOps() { return kOps; }

} // namespace ingot::importer
