// The composed elementary functions against libm in double, over the whole range of f32.
#include "tests/functional/cases.h"

#include <bit>
#include <cmath>
#include <iomanip>
#include <limits>

namespace ingot::test {
namespace {

using Limits = std::numeric_limits<float>;

struct Function {
  const char* name;
  Tensor (*build)(const Tensor&, const Tensor&);
  double (*exact)(double, double);
};

#define OF_ONE(name)                                                                               \
  {#name, [](const Tensor& x, const Tensor&) { return name(x); },                                  \
   [](double x, double) { return std::name(x); }}
#define OF_TWO(name)                                                                               \
  {#name, [](const Tensor& x, const Tensor& y) { return name(x, y); },                             \
   [](double x, double y) { return std::name(x, y); }}

const std::vector<Function> kFunctions = {
    OF_ONE(expm1),
    OF_ONE(log1p),
    OF_ONE(exp2),
    OF_ONE(log2),
    OF_ONE(log10),
    OF_ONE(tan),
    OF_ONE(asin),
    OF_ONE(acos),
    OF_ONE(sinh),
    OF_ONE(cosh),
    OF_ONE(asinh),
    OF_ONE(acosh),
    OF_ONE(atanh),
    OF_ONE(ceil),
    OF_ONE(trunc),
    OF_TWO(pow),
    {"pow 61", [](const Tensor& x, const Tensor&) { return pow(x, 61); },
     [](double x, double) { return std::pow(x, 61); }},
    {"pow -20.3", [](const Tensor& x, const Tensor&) { return pow(x, -20.3); },
     [](double x, double) { return std::pow(x, -20.3); }},
    OF_TWO(atan2),
    OF_TWO(hypot),
    {"fmod", [](const Tensor& x, const Tensor& y) { return fmod(x, y); },
     [](double x, double y) {
       return std::isinf(static_cast<float>(x / y)) ? NAN : std::fmod(x, y);
     }},
    {"round", [](const Tensor& x, const Tensor&) { return round(x); },
     [](double x, double) { return std::nearbyint(x); }},
};

/// Within 1e-6, which docs/functional.md states. What is nearly subnormal may be lost.
bool isRight(double exact, float y) {
  if (std::isnan(exact) || std::isnan(y))
    return std::isnan(exact) && std::isnan(y);
  const double margin = tolerance(f32, {.roundings = 4});
  const auto [low, high] = std::minmax({exact * (1 - margin), exact * (1 + margin)});
  return static_cast<float>(low - 2 * Limits::min()) <= y &&
         y <= static_cast<float>(high + 2 * Limits::min());
}

/// Pairs of floats from every binade, of moderate ones, and of all the special ones.
void expectAccuracy(uint32_t count) {
  Values x;
  Values y;
  const Values uniform = randomValues(2 * count, 1);
  const uint32_t step = 0x7F000000 / count;
  for (uint32_t i = 0; i < count; ++i) {
    const auto any = std::copysign(std::bit_cast<float>(0x00800000 + i * step), uniform[i]);
    const float u = uniform[i];
    const float v = uniform[count + i];
    x.insert(x.end(), {any, any, u, 4 * u, 100 * u, 1 + u / 4096});
    y.insert(y.end(), {v, any * v * 1e-3F, 100 * v, std::round(60 * v), 1e-9F * v, 3e5F * v});
  }
  const Values special = {0,  -0.0, 0.5, 1,        -1,        2,   -2,
                          -3, 2.5,  1e9, INFINITY, -INFINITY, NAN, Limits::max()};
  for (const float a : special)
    for (const float b : special) {
      x.push_back(a);
      y.push_back(b);
    }
  for (float& value : y)
    value = std::fpclassify(value) == FP_SUBNORMAL ? 1 : value;

  Graph g;
  const Tensor first = g.input("x", f32, {std::ssize(x)});
  const Tensor second = g.input("y", f32, {std::ssize(y)});
  for (const Function& function : kFunctions)
    g.output(function.name, function.build(first, second));
  const Outputs results = Trainer(compile(g, onTestDevice())).predict({{"x", x}, {"y", y}});
  for (const auto& [name, build, exact] : kFunctions) {
    const Values& result = results.at(name);
    for (size_t i = 0; i < x.size(); ++i) {
      if (isRight(exact(x[i], y[i]), result[i]))
        continue;
      ADD_FAILURE() << std::setprecision(9) << name << " of " << x[i] << " and " << y[i] << " is "
                    << exact(x[i], y[i]) << ", not " << result[i];
      break;
    }
  }
}

TEST(ComposedFunctions, AreAccurateInEveryBinadeAndAtTheirEdges) { expectAccuracy(2000); }

TEST(LongComposedFunctions, AreAccurateOnAMillionFloats) {
  expectAccuracy(isOnGpu() ? 5000 : 200000);
}

TEST(ComposedFunctions, AreExactAtWholePowers) {
  Graph g;
  const Tensor n = cast(g.root().iota(254) - 126, f32);
  g.output("two", all((log2(exp2(n)) == n) & (pow(2, n) == exp2(n))));
  g.output("ten", log10(g.root().constant({5}, Values{1e-3, 1, 10, 1e3, 1e30})));
  const Outputs results = Trainer(compile(g, onTestDevice())).predict({});
  EXPECT_EQ(results.at("two"), Values{1});
  EXPECT_EQ(results.at("ten"), (Values{-3, 0, 1, 3, 30}));
}

} // namespace
} // namespace ingot::test
