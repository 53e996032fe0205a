// Elementary functions of one tensor.
#include "importer/ops/table.h"

#include <ingot/functional/elementwise.h>
#include <ingot/functions.h>

#include <cmath>
#include <limits>
#include <numbers>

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

Results rounded(const Call& c) {
  const double decimals = c.number("decimals", 0);
  if (decimals == 0)
    return rounding<round>(c);
  const double scale = std::pow(10, std::abs(decimals));
  return pointwise(
      [&](Tensor x) { return decimals > 0 ? round(x * scale) / scale : round(x / scale) * scale; },
      c.operand("self", f32));
}

Results logOdds(const Call& c) {
  const double least = c.number("eps", -1);
  return pointwise(
      [&](Tensor x) {
        return logit(least < 0 ? x : where(x < least, least, where(x > 1 - least, 1 - least, x)));
      },
      c.operand("self", f32));
}

Tensor radians(const Tensor& x, Here /*here*/) { return x * (std::numbers::pi / 180); }
Tensor degrees(const Tensor& x, Here /*here*/) { return x * (180 / std::numbers::pi); }
Tensor hasSign(const Tensor& x, Here /*here*/) { return copySign(1, x) < 0; }
template <int Sign> Tensor isInfinity(const Tensor& x, Here /*here*/) {
  return x == Sign * std::numeric_limits<double>::infinity();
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
    {"logit special_logit", logOdds},
    {"frac", ofFloats<fraction>},
    {"floor", rounding<floor>},
    {"ceil", rounding<ceil>},
    {"trunc fix", rounding<trunc>},
    {"round special_round", rounded},
    {"sign sgn", ofNumbers<sign>},
    {"isnan", ofNumbers<isNan>},
    {"isinf", ofNumbers<isInf>},
    {"isfinite", ofNumbers<isFinite>},
    {"nan_to_num", finite},
    {"isposinf", ofFloats<isInfinity<1>>},
    {"isneginf", ofFloats<isInfinity<-1>>},
    {"signbit", ofFloats<hasSign>},
    {"deg2rad", ofFloats<radians>},
    {"rad2deg", ofFloats<degrees>},
};

} // namespace

std::span<const Op> elementaryOps() { return kOps; }

} // namespace ingot::importer
