// Single elements at the edges of their range, where exact ops and conversions go wrong.

#include "tests/conformance/oracle.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>

namespace ingot::test {
namespace {

using Limits = std::numeric_limits<float>;

/// Special values, the ties of both 16-bit types, and a sweep over every binade.
std::vector<float> edgeValues() {
  std::vector<float> values = {0,
                               Limits::infinity(),
                               Limits::quiet_NaN(),
                               Limits::denorm_min(),
                               std::bit_cast<float>(0x7FFFFFFF),
                               std::bit_cast<float>(0x7F800001),
                               1 + 0x1p-8F,
                               1 + 0x3p-8F,
                               1 + 0x1p-11F,
                               1 + 0x3p-11F,
                               0x1p-25F,
                               65504,
                               65519,
                               65520};
  double x = 1e-44;
  while (x <= Limits::max()) {
    values.push_back(static_cast<float>(x));
    x *= x > 0.01 && x < 200 ? 1.003 : 1.37;
  }
  for (size_t i = 0, count = values.size(); i < count; ++i)
    values.push_back(-values[i]);
  return values;
}

/// Each output is the interpreter's.
void expectElements(const std::function<Tensor(const Tensor&)>& function, DType precision) {
  const std::vector<float> values = edgeValues();
  Experiment e;
  e.observe(stopGradient(function(e.input({std::ssize(values)}, values))));
  const std::vector<float> expected = e.interpret(precision).at("output/0");
  const std::vector<float> actual = e.run({.precision = precision}).at("output/0");
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::isnan(expected[i]))
      ASSERT_TRUE(std::isnan(actual[i])) << "at " << values[i] << ": " << actual[i];
    else
      ASSERT_EQ(actual[i], expected[i]) << "at " << values[i];
  }
}

TEST(Elements, DivisionSquareRootAndFloorAreExact) {
  expectElements([](const Tensor& x) { return floor(x) / sqrt(x); }, f32);
}

TEST(Elements, MaximumAndMinimumKeepNan) {
  // They may pass a subnormal on, as NEON's selects do. The doubling is exact, and flushes it.
  expectElements([](const Tensor& x) { return 2 * minimum(1, maximum(x, -1)); }, f32);
}

TEST(Elements, CastsToIntegersSaturate) {
  expectElements([](const Tensor& x) { return cast(x, i32); }, f32);
  expectElements([](const Tensor& x) { return cast(x, boolean); }, f32);
}

TEST(Elements, RoundingTo16BitsIsExact) {
  for (const DType precision : {bf16, f16})
    expectElements([](const Tensor& x) { return fp32([&] { return -x; }); }, precision);
}

} // namespace
} // namespace ingot::test
