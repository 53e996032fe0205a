// GELU has a dozen spellings. All are short formulas of one tensor in analytic functions, so one
// that has GELU's values at a row of points is GELU, however it is bracketed.
#include "importer/recognize/recognize.h"
#include "importer/recognize/structure.h"

#include <ingot/functions.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ingot::importer {

namespace {

constexpr double kPoints[] = {1.3, -30, -6, -3.1, -1.9, -1, -0.45, -0.1, 0.02, 0.6, 2.2, 4.7, 30};
/// Constants that are right in f32 pass.
constexpr double kTolerance = 2e-7;
constexpr int kDeepestFormula = 10;

struct Activation {
  double (*exact)(double x);
  Tensor (*layer)(const Tensor& x, Here here);
};

constexpr Activation kActivations[] = {
    {[](double x) {
       return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
     },
     gelu},
    {[](double x) { return x / 2 * (1 + std::erf(x / std::numbers::sqrt2)); }, geluErf},
    {[](double x) { return x / (1 + std::exp(-x)); }, silu},
};

/// The call's result where `source` is `x`; NaN if it is no such formula.
double evaluate(const Call& call, const Value& source, double x, int depth) {
  const auto operand = [&](std::string_view name) {
    if (const std::optional<double> number = call.splat(name))
      return *number;
    if (!call.isTensor(name) || call.value(name).shape() != source.shape())
      return std::nan("");
    const Value& value = call.value(name);
    if (value.is(source))
      return x;
    return depth > 0 && value.origin ? evaluate(*value.origin, source, x, depth - 1) : std::nan("");
  };
  const std::string_view op = call.name();
  const bool isBinary = op == "add" || op == "sub" || op == "mul" || op == "div";
  const bool isUnary = op == "tanh" || op == "erf" || op == "sigmoid" || op == "pow";
  if ((!isBinary && !isUnary) || call.dtype() != f32 || call.has("rounding_mode") ||
      call.splat("alpha").value_or(1) != 1)
    return std::nan("");
  const double a = operand("self");
  if (std::isnan(a))
    return a;
  if (op == "pow")
    return call.splat("exponent") ? std::pow(a, call.number("exponent")) : std::nan("");
  if (isUnary)
    return op == "tanh" ? std::tanh(a) : (op == "erf" ? std::erf(a) : 1 / (1 + std::exp(-a)));
  const double b = operand("other");
  if (op == "add" || op == "sub")
    return op == "add" ? a + b : a - b;
  return op == "mul" ? a * b : a / b;
}

std::optional<Value> activationOf(const Call& call, const Value& source) {
  const auto at = [&](double x) { return evaluate(call, source, x, kDeepestFormula); };
  const double first = at(kPoints[0]);
  for (const Activation& activation : kActivations) {
    // The half may still be to come.
    const double factor = std::round(first / activation.exact(kPoints[0]));
    const auto agrees = [&](double x) {
      return std::abs((at(x) / factor) - activation.exact(x)) <= kTolerance * std::abs(x);
    };
    if ((factor == 1 || factor == 2) && std::ranges::all_of(kPoints, agrees))
      return pointwise([&](Tensor x) { return activation.layer(x, call.here) * factor; }, source);
  }
  return std::nullopt;
}

} // namespace

std::optional<Value> recognizeActivation(const Call& call) {
  const auto operands = operandsOf(&call);
  if (!operands || operands->first.shape() != operands->second.shape())
    return std::nullopt;
  for (const Value& operand : {operands->first, operands->second}) {
    const std::optional<Scaled> half = scaledIn(operand);
    for (const Value& source : {operand, half ? half->inner : Value()})
      if (const auto activation = source.origin ? activationOf(call, source) : std::nullopt)
        return activation;
  }
  return std::nullopt;
}

} // namespace ingot::importer
