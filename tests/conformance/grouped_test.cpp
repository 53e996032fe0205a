// The grouped products, with loads that a router gives only by chance.

#include "tests/conformance/oracle.h"
#include "tests/support/device.h"
#include "tests/support/expectations.h"

#include <algorithm>

namespace ingot::test {
namespace {

using Loads = std::vector<int32_t>;

/// One choice for each token, in a random order.
Tensor choicesFor(Experiment& e, const Loads& loads) {
  std::vector<int32_t> chosen;
  for (int32_t expert = 0; expert < std::ssize(loads); ++expert)
    chosen.insert(chosen.end(), loads[expert], expert);
  for (int64_t i = std::ssize(chosen) - 1; i > 0; --i)
    std::swap(chosen[i], chosen[e.draw(i + 1)]);
  return e.scope().constant({std::ssize(chosen), 1}, chosen);
}

/// Observes a linear layer for each expert. Its gradients add the other two layouts.
void observeLayer(Experiment& e, const Loads& loads, int64_t inputs, int64_t outputs,
                  bool bias = false) {
  const Tensor choices = choicesFor(e, loads);
  const Tensor x = e.input({choices.size(0), inputs});
  const Expert expert = [&](const Scope& s, const Tensor& rows) {
    return tanh(nn::linear(s, rows, outputs, {.bias = bias}));
  };
  e.observe(stackExperts(e.scope(), std::ssize(loads), x.shape(), expert).routed(x, choices));
}

TEST(Grouped, TakesEmptyGroupsAndOddSizes) {
  for (const DType precision : {f32, bf16}) {
    Experiment e;
    observeLayer(e, {0, 7, 0, 0, 1, 70, 13, 0}, 19, 35, /*bias=*/true);
    expectConforms(e, precision, 70);
  }
}

TEST(Grouped, TakesAllRowsInOneGroup) {
  Experiment e;
  // Sizes that the tensor cores' chunks divide, and more rows and terms than a tile or a step has.
  observeLayer(e, {0, 0, 0, 0, 261, 0}, 136, 24);
  expectConforms(e, bf16, 261);
}

TEST(LongGrouped, TakesAnyLoadInEveryPrecision) {
  for (const DType precision : {f32, bf16, f16}) {
    Experiment e;
    observeLayer(e, {1}, 1, 1);
    observeLayer(e, {901, 0, 2}, 8, 137, /*bias=*/true);
    observeLayer(e, {5, 3, 0, 9}, 1601, 40);
    observeLayer(e, {64, 128, 129, 63}, 72, 144);
    expectConforms(e, precision, 1601);
  }
}

TEST(LongGrouped, TakesAFewRowsAmongManyGroups) {
  for (const DType precision : {f32, bf16}) {
    Experiment e;
    observeLayer(e, {0, 2, 0, 0, 0, 0, 0, 0, 1}, 67, 81);
    observeLayer(e, {1, 0}, 64, 64);
    expectConforms(e, precision, 81);
  }
}

TEST(LongGrouped, ReadsOperandsInAnyLayout) {
  for (const DType precision : {f32, bf16}) {
    Experiment e;
    const Tensor choices = choicesFor(e, {9, 0, 21, 3});
    const Expert expert = [](const Scope& s, const Tensor& x) {
      const Tensor wide = s.parameter("wide", {24, 40}, init::normal(0.2));
      const Tensor h = matmul(slice(x, 1, 1, 17), slice(slice(wide, 0, 3, 19), 1, 5, 37));
      // Four rows for each row, and then one term.
      const Tensor heads = nn::linear(s / "heads", reshape(h, {-1, 4, 8}), 1);
      return nn::linear(s / "scalar", sum(heads, 1), 3);
    };
    e.observe(stackExperts(e.scope(), 4, {33, 20}, expert).routed(e.input({33, 20}), choices));
    expectConforms(e, precision, 84);
  }
}

TEST(LongGrouped, HasTheSameBitsUnderEveryPlan) {
  for (const DType precision : {f32, bf16}) {
    Experiment e;
    Tensor x = e.input({isOnGpu() ? 70 : 700, 40});
    const Expert expert = [](const Scope& s, const Tensor& rows) {
      return nn::dropout(s / "dropout", nn::swiGlu(s, rows, 72, {.bias = true}), 0.25);
    };
    for (int layer = 0; layer < 2; ++layer) {
      const auto mixed = nn::moe(e.scope(), x, expert, {.experts = 5, .topK = 2, .dropless = true});
      x = (x + mixed.output) * (1 + mixed.balancingLoss);
    }
    e.observe(x);
    const Observation expected = e.run({.precision = precision}, 1);
    CompileOptions tight =
        onTestDevice({.precision = precision, .lossScaling = false, .memoryBudget = 1});
    const std::string error = errorOf([&] { compile(e.graph(), tight); });
    tight.memoryBudget = std::stoull(error.substr(error.find("can be met is ") + 14));
    for (const CompileOptions& options :
         {CompileOptions{.precision = precision},
          CompileOptions{.precision = precision, .fusion = false}, tight,
          CompileOptions{.precision = precision, .recompute = Recompute::selective},
          CompileOptions{.precision = precision, .recompute = Recompute::full}})
      for (const auto& [name, values] : e.run(options, 2))
        EXPECT_TRUE(sameBits(values, expected.at(name))) << name;
  }
}

} // namespace
} // namespace ingot::test
