// Elementwise arithmetic. Operands are converted to the type of the result first.
#include "importer/ops/integers.h"
#include "importer/ops/table.h"
#include "importer/recognize/recognize.h"

#include <ingot/functional/elementwise.h>
#include <ingot/functional/integers.h>
#include <ingot/functions.h>

#include <cmath>

namespace ingot::importer {

namespace {

/// Python's own operators, on numbers that depend on tensors, name their operands "a" and "b".
Value otherOf(const Call& c, DType dtype) { return c.operand(c.has("b") ? "b" : "other", dtype); }

/// first + factor second
Value combined(const Call& c, double sign, bool isReversed) {
  const double factor = c.number("alpha", 1);
  if (const auto shift = c.splat("other");
      shift == 0.0 && !isReversed && c.isTensor("self") && c.self().shape() == c.shape())
    return c.self();
  return computedExactly(c, [&](DType dtype) {
    Value first = c.operand("self", dtype);
    Value second = otherOf(c, dtype);
    if (isReversed)
      std::swap(first, second);
    return pointwise(
        [&](Tensor a, Tensor b) {
          b = factor == 1 ? b : b * factor;
          return sign > 0 ? a + b : a - b;
        },
        first, second);
  });
}

Results added(const Call& c) {
  const std::optional<Value> known = recognizeRotary(c);
  return known ? *known : combined(c, 1, false);
}

Results multiplied(const Call& c) {
  for (const auto recognize : {recognizeNorm, recognizeActivation})
    if (const std::optional<Value> known = recognize(c))
      return *known;
  if (c.dtype() == boolean)
    return pointwise(std::bit_and(), c.operand("self", boolean), otherOf(c, boolean));
  const auto product = [&](DType dtype) {
    return pointwise(std::multiplies(), c.operand("self", dtype), otherOf(c, dtype));
  };
  return c.dtypeOf("self") == boolean ? product(c.dtype()) : computedExactly(c, product);
}

template <Tensor (*Function)(const Operand&, const Operand&)> Results binary(const Call& c) {
  const DType dtype = c.dtype() == boolean ? i32 : c.dtype();
  return pointwise(Function, c.operand("self", dtype), otherOf(c, dtype));
}

/// PyTorch refuses to divide integers by 0.
template <Tensor (*Function)(const Operand&, const Operand&)> Results dividing(const Call& c) {
  const Value result = binary<Function>(c).values.front();
  if (c.dtype() == f32)
    return result;
  return requiring(result, otherOf(c, i32).as(boolean), "an integer is divided by zero");
}

Tensor truncatedQuotient(const Operand& a, const Operand& b) {
  return a.tensor.dtype() == i32 ? quotient(a, b) : trunc(a / b);
}

Results divided(const Call& c) {
  if (const std::string mode = c.text("rounding_mode"); !mode.empty())
    return mode == "floor" ? dividing<floorDivide>(c) : dividing<truncatedQuotient>(c);
  for (const auto recognize : {recognizeNorm, recognizeMeanLoss})
    if (const std::optional<Value> known = recognize(c))
      return *known;
  return pointwise(std::divides(), c.operand("self", f32), otherOf(c, f32));
}

/// By squaring, over the bits of an exponent below 32. A higher one fits only with a base of 0 or
/// +-1, where its parity decides.
Tensor integerPower(Tensor base, const Tensor& exponent) {
  const Tensor isUnit = abs(base) == 1;
  const Tensor bits = where((exponent > 31) | (exponent < 0), 30 + (exponent & 1), exponent);
  Tensor power = where((bits & 1) != 0, base, 1);
  for (int bit = 2; bit < 32; bit *= 2) {
    base = base * base;
    power = where((bits & bit) != 0, power * base, power);
  }
  return where((exponent < 0) & !isUnit, 0, power);
}

Results power(const Call& c) {
  return computedExactly(c, [&](DType dtype) {
    const Value base = c.operand("self", dtype);
    const std::optional<double> exponent = c.splat("exponent");
    if (dtype == f32 && exponent && std::isfinite(*exponent))
      return pointwise([&](Tensor x) { return pow(x, *exponent); }, base).expanded(c.shape());
    return pointwise(
        [&](Tensor x, Tensor y) {
          return dtype == f32 ? pow(Operand(x), Operand(y)) : integerPower(x, y);
        },
        base, c.operand("exponent", dtype));
  });
}

/// At a bound that is a number x has no gradient, and with a tensor it shares it.
Results clamped(const Call& c) {
  Value x = c.operand("self", c.dtype() == f32 ? f32 : i32);
  const bool hasTensor = c.isTensor("min") || c.isTensor("max");
  if (hasTensor && c.has("min") && c.has("max"))
    return pointwise(
        [](Tensor t, Tensor low, Tensor high) {
          return where(low == high, where(t < low, low, where(t > high, high, t)),
                       clamp(t, low, high));
        },
        x, c.operand("min", x.dtype()), c.operand("max", x.dtype()));
  for (const bool isLow : {true, false}) {
    const char* name = isLow ? "min" : "max";
    if (!c.has(name))
      continue;
    // A bound of int64's own range hides nothing.
    if (c.dtype() == i32 && !c.isTensor(name) && (isLow ? -1 : 1) * c.number(name) >= INT32_MAX)
      continue;
    x = pointwise(
        [&](Tensor t, Tensor bound) {
          if (hasTensor || std::isnan(c.number(name)))
            return isLow ? maximum(t, bound) : minimum(t, bound);
          return where(isLow ? t <= bound : t >= bound, bound, t);
        },
        x, c.operand(name, x.dtype()));
  }
  return x;
}

template <bool Divides> Results addedProduct(const Call& c) {
  const double factor = c.number("value", 1);
  return computedExactly(c, [&](DType dtype) {
    return pointwise([&](Tensor x, Tensor a,
                         Tensor b) { return x + (Divides ? factor * a / b : factor * a * b); },
                     c.operand("self", dtype), c.operand("tensor1", dtype),
                     c.operand("tensor2", dtype));
  });
}

template <class Function> Results exactly(const Call& c, const Function& function) {
  return computedExactly(
      c, [&](DType dtype) { return pointwise(function, c.operand("self", dtype)); });
}

/// A number wins over a NaN.
template <bool IsMax> Tensor extremeNumber(const Operand& a, const Operand& b) {
  const Tensor first = where(isNan(a.tensor), b, a);
  const Tensor second = where(isNan(b.tensor), a, b);
  return IsMax ? maximum(first, second) : minimum(first, second);
}

Tensor timesPowerOfTwo(const Operand& a, const Operand& b) { return a * exp2(b.tensor); }

Tensor timesLog1p(const Operand& a, const Operand& b) {
  return a * log1p(where((a == 0) & ((b <= -1) | isInf(b.tensor)), 0, b));
}

constexpr Op kOps[] = {
    {"add operator.add", added},
    {"sub subtract operator.sub", [](const Call& c) -> Results { return combined(c, -1, false); }},
    {"rsub", [](const Call& c) -> Results { return combined(c, -1, true); }},
    {"mul multiply operator.mul", multiplied},
    {"div divide true_divide operator.truediv", divided},
    {"floor_divide operator.floordiv", dividing<floorDivide>},
    {"remainder operator.mod", dividing<remainder>},
    {"fmod", dividing<fmod>},
    {"pow", power},
    {"neg negative operator.neg", [](const Call& c) { return exactly(c, std::negate()); }},
    {"abs absolute", [](const Call& c) { return exactly(c, [](Tensor x) { return abs(x); }); }},
    {"square", [](const Call& c) { return exactly(c, [](Tensor x) { return x * x; }); }},
    {"maximum torch.sym_max", binary<maximum>},
    {"minimum torch.sym_min", binary<minimum>},
    {"atan2 arctan2", binary<atan2>},
    {"hypot", binary<hypot>},
    {"logaddexp", binary<logAddExp>},
    {"xlogy special_xlogy", binary<xlogy>},
    {"copysign", binary<copySign>},
    {"clamp clip clamp_min clamp_max", clamped},
    {"addcmul", addedProduct<false>},
    {"addcdiv", addedProduct<true>},
    {"lerp",
     [](const Call& c) -> Results {
       return pointwise([](Tensor a, Tensor b, Tensor w) { return lerp(a, b, w); }, c.self(),
                        c.operand("end", f32), c.operand("weight", f32));
     }},
    {"fmax", binary<extremeNumber<true>>},
    {"fmin", binary<extremeNumber<false>>},
    {"ldexp", binary<timesPowerOfTwo>},
    {"special_xlog1py", binary<timesLog1p>},
};

} // namespace

std::span<const Op> arithmeticOps() { return kOps; }

} // namespace ingot::importer
