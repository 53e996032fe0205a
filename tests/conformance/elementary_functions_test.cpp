// Every elementary function against libm in double, over the whole range of f32.

#include "tests/conformance/oracle.h"
#include "tests/support/device.h"
#include "tests/support/tolerance.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

namespace ingot::test {
namespace {

using Limits = std::numeric_limits<float>;

struct Function {
  std::string name;
  Tensor (*build)(const Tensor&);
  double (*exact)(double);
  /// The result never leaves [-1, 1].
  bool isBounded = false;
};

std::vector<Function> functions() {
  using T = const Tensor&;
  return {
      {"exp", [](T x) { return exp(x); }, [](double x) { return std::exp(x); }},
      {"log", [](T x) { return log(x); }, [](double x) { return std::log(x); }},
      {"tanh", [](T x) { return tanh(x); }, [](double x) { return std::tanh(x); }, true},
      {"erf", [](T x) { return erf(x); }, [](double x) { return std::erf(x); }, true},
      {"sin", [](T x) { return sin(x); }, [](double x) { return std::sin(x); }, true},
      {"cos", [](T x) { return cos(x); }, [](double x) { return std::cos(x); }, true},
      {"atan", [](T x) { return atan(x); }, [](double x) { return std::atan(x); }},
      {"rsqrt", [](T x) { return rsqrt(x); }, [](double x) { return 1 / std::sqrt(x); }},
      {"sigmoid", [](T x) { return sigmoid(x); }, [](double x) { return 1 / (1 + std::exp(-x)); },
       true},
      {"softplus", [](T x) { return softplus(x); },
       [](double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }},
      {"pow 3", [](T x) { return pow(x, 3); }, [](double x) { return std::pow(x, 3); }},
      {"pow -2", [](T x) { return pow(x, -2); }, [](double x) { return std::pow(x, -2); }},
      {"pow 0.9", [](T x) { return pow(abs(x), 0.9); },
       [](double x) { return std::pow(std::abs(x), 0.9); }},
      {"pow -1.3", [](T x) { return pow(abs(x), -1.3); },
       [](double x) { return std::pow(std::abs(x), -1.3); }},
  };
}

double flushed(double x) { return std::abs(x) < Limits::min() ? std::copysign(0.0, x) : x; }

bool isRight(const Function& function, float x, float y) {
  const double exact = function.exact(flushed(x));
  if (std::isnan(exact) || std::isnan(y))
    return std::isnan(exact) && std::isnan(y);
  if (function.isBounded && std::abs(y) > 1)
    return false;
  // Near zero tanh is a select, and NEON's pass a subnormal on.
  if (function.name == "tanh" && y == x && flushed(x) == 0)
    return true;
  const double margin = tolerance(f32);
  const auto rounded = [](double value) { return static_cast<float>(flushed(value)); };
  const std::array ends = {rounded(exact * (1 - margin)), rounded(exact * (1 + margin))};
  return std::ranges::min(ends) <= y && y <= std::ranges::max(ends);
}

void expectRight(const Function& function, const std::vector<float>& x,
                 const std::vector<float>& y) {
  ASSERT_EQ(x.size(), y.size());
  for (size_t i = 0; i < x.size(); ++i)
    ASSERT_TRUE(isRight(function, x[i], y[i]))
        << std::setprecision(9) << function.name << " of " << x[i] << " is "
        << function.exact(flushed(x[i])) << ", not " << y[i];
}

/// A few floats of every binade, and the neighbours of each point where something changes.
std::vector<float> samples() {
  std::vector<float> values = {0, Limits::infinity(), Limits::quiet_NaN(), Limits::denorm_min()};
  for (uint32_t bits = 0; bits < 0x7F800000; bits += 0x1FFFB7)
    values.push_back(std::bit_cast<float>(bits));
  const double least = Limits::min();
  const double most = Limits::max();
  // The last is the float that lies nearest to a multiple of pi / 2.
  for (const double point :
       {least, most, std::log(most), -std::log(least), 1.0, 87.0, 87.2, 88.0, 89.0, 1e-19, 1e20,
        std::numbers::pi, std::numbers::pi / 2, 0x1p28, 0x1.f37c8ap95})
    for (int step = -4; step <= 4; ++step)
      values.push_back(std::bit_cast<float>(std::bit_cast<int>(static_cast<float>(point)) + step));
  for (int i = 1; i < 600; ++i)
    values.push_back(static_cast<float>(i) / 59);
  for (size_t i = 0, count = values.size(); i < count; ++i)
    values.push_back(-values[i]);
  return values;
}

TEST(ElementaryFunctions, AreAccurateInEveryBinadeAndAtTheirEdges) {
  const std::vector<float> values = samples();
  Experiment e;
  const Tensor x = e.input({std::ssize(values)}, values);
  for (const Function& function : functions())
    e.observe(stopGradient(function.build(x)));
  expectOnBoth(e, [&](const Observation& seen) {
    int output = 0;
    for (const Function& function : functions())
      expectRight(function, values, seen.at("output/" + std::to_string(output++)));
  });
}

TEST(ElementaryFunctions, TheLogarithmOfASoftmaxReachesTheLeastNormalNumber) {
  Experiment e;
  e.observe(stopGradient(log(softmax(e.input({2}, {0, -87.2F})))));
  expectOnBoth(e, [](const Observation& seen) {
    EXPECT_EQ(seen.at("output/0")[0], 0);
    EXPECT_FLOAT_EQ(seen.at("output/0")[1], -87.2F);
  });
}

TEST(LongElementaryFunctions, AreAccurateOnMillionsOfFloats) {
  constexpr int64_t kCount = int64_t{1} << 22;
  constexpr uint32_t kStride = 1025;
  std::vector<float> values(kCount);
  for (uint32_t i = 0; i < kCount; ++i)
    values[i] = std::bit_cast<float>(i * kStride);
  Graph g;
  const Tensor x = g.input("x", f32, {kCount});
  for (const Function& function : functions())
    g.output(function.name, function.build(x));
  const Outputs results = Trainer(compile(g, onTestDevice())).predict({{"x", values}});
  for (const Function& function : functions())
    expectRight(function, values, results.at(function.name));
}

} // namespace
} // namespace ingot::test
