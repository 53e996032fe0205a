// functions.h and init.h, against formulas in fp64.
#include "tests/support/probe.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace ingot::test {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// Each function is a chain of about this many operations, forward and backward.
constexpr int64_t kChain = 16;

struct Elementwise {
  std::string name;
  Tensor (*function)(const Tensor& x);
  double (*formula)(double x);
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

double tanhGelu(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

/// The smooth relatives of relu: 0 far to the left and x far to the right.
const std::vector<Elementwise> kRectifiers{
    {"silu", [](const Tensor& x) { return silu(x); }, [](double x) { return x * logistic(x); }},
    {"softplus", [](const Tensor& x) { return softplus(x); },
     [](double x) { return std::log1p(std::exp(x)); }},
    {"gelu", [](const Tensor& x) { return gelu(x); }, tanhGelu},
    {"geluErf", [](const Tensor& x) { return geluErf(x); },
     [](double x) { return x / 2 * (1 + std::erf(x / std::numbers::sqrt2)); }},
};

void expectFormulas(const std::vector<Elementwise>& cases, const Values& x) {
  const auto count = static_cast<int64_t>(x.size());
  const Values upstream = randomValues(count, 1);
  Probe probe;
  for (const Elementwise& each : cases)
    probe.watch("y_" + each.name, each.function(probe.variable(each.name, {count}, x)), upstream);
  probe.run();

  const double bound = tolerance(f32, {.roundings = kChain});
  for (const Elementwise& each : cases) {
    const auto formula = [&](Doubles values) {
      std::ranges::transform(values, values.begin(), each.formula);
      return values;
    };
    const Doubles wide(x.begin(), x.end());
    EXPECT_TRUE(near(probe.value("y_" + each.name), formula(wide), bound)) << each.name;
    EXPECT_TRUE(near(probe.gradient(each.name), numericalGradient(formula, wide, upstream), bound))
        << each.name;
  }
}

TEST(Activations, MatchTheirFormulasAndSlopes) {
  std::vector<Elementwise> cases = kRectifiers;
  cases.push_back({"sigmoid", [](const Tensor& x) { return sigmoid(x); }, logistic});
  expectFormulas(cases, {-6, -3.5, -2, -1, -0.3F, 0, 0.01F, 0.7F, 1.5, 2.5, 4});
}

TEST(Activations, ReachTheirLimitsAtExtremeInputs) {
  const Values x{-1e30F, -1e4, -200, 200, 1e4, 1e30F};
  Probe probe;
  for (const Elementwise& each : kRectifiers)
    probe.watch("y_" + each.name, each.function(probe.variable(each.name, {6}, x)));
  probe.watch("y_sigmoid", sigmoid(probe.variable("sigmoid", {6}, x)));
  probe.run();

  for (const Elementwise& each : kRectifiers) {
    EXPECT_EQ(probe.value("y_" + each.name), (Values{0, 0, 0, 200, 1e4, 1e30F})) << each.name;
    EXPECT_EQ(probe.gradient(each.name), (Values{0, 0, 0, 1, 1, 1})) << each.name;
  }
  EXPECT_EQ(probe.value("y_sigmoid"), (Values{0, 0, 0, 1, 1, 1}));
  EXPECT_EQ(probe.gradient("sigmoid"), Values(6, 0));
}

TEST(Activations, KeepFiniteGradientsAtTheEndsOfF16) {
  const Values x{-60000, -300, -100, 100, 300, 60000};
  Probe probe;
  for (const Elementwise& each : kRectifiers)
    probe.watch("y_" + each.name, each.function(probe.variable(each.name, {6}, x)));
  probe.run(f16);
  for (const Elementwise& each : kRectifiers)
    EXPECT_TRUE(near(probe.gradient(each.name), {0, 0, 0, 1, 1, 1}, tolerance(f16))) << each.name;
}

TEST(Activations, KeepTheirDigitsFarInTheLeftTail) {
  expectFormulas(
      {kRectifiers[1], {"sigmoid", [](const Tensor& x) { return sigmoid(x); }, logistic}},
      {-30, -30.5});
}

TEST(Arithmetic, PowersMatchTheirFormulasAndSlopes) {
  expectFormulas({{"fifth", [](const Tensor& x) { return pow(x, 5); },
                   [](double x) { return std::pow(x, 5); }},
                  {"inverse", [](const Tensor& x) { return pow(x, -2); },
                   [](double x) { return 1 / (x * x); }},
                  {"root", [](const Tensor& x) { return pow(abs(x), 0.5); },
                   [](double x) { return std::sqrt(std::abs(x)); }},
                  {"fraction", [](const Tensor& x) { return pow(abs(x), 1.7); },
                   [](double x) { return std::pow(std::abs(x), 1.7); }},
                  {"rsqrt", [](const Tensor& x) { return rsqrt(abs(x)); },
                   [](double x) { return 1 / std::sqrt(std::abs(x)); }}},
                 {-2, -0.75, 0.5, 1, 3});
}

TEST(Arithmetic, CornersHavePyTorchsGradients) {
  Probe probe;
  probe.watch("rectified", relu(probe.variable("relu", {3}, {-1, 0, 2})));
  probe.watch("clamped", clamp(probe.variable("clamp", {5}, {-3, -1, 0, 2, 5}), -1, 2));
  probe.watch("raised", pow(probe.variable("pow", {1}, {0}), 1.25));
  probe.watch("one", pow(probe.variable("zeroth", {2}, {0, 7}), 0));
  probe.run();

  EXPECT_EQ(probe.value("rectified"), (Values{0, 0, 2}));
  EXPECT_EQ(probe.gradient("relu"), (Values{0, 0, 1}));
  EXPECT_EQ(probe.value("clamped"), (Values{-1, -1, 0, 2, 2}));
  EXPECT_EQ(probe.gradient("clamp"), (Values{0, 1, 1, 1, 0}));
  EXPECT_EQ(probe.value("raised"), Values{0});
  EXPECT_EQ(probe.gradient("pow"), Values{0});
  EXPECT_EQ(probe.value("one"), (Values{1, 1}));
  EXPECT_EQ(probe.gradient("zeroth"), (Values{0, 0}));
}

/// Down each column of a [3,2] array.
Doubles columnLogSumExp(const Doubles& x) {
  Doubles totals(2);
  for (size_t column = 0; column < 2; ++column) {
    const double top = std::max({x[column], x[column + 2], x[column + 4]});
    double total = 0;
    for (size_t i = column; i < x.size(); i += 2)
      total += std::exp(x[i] - top);
    totals[column] = top + std::log(total);
  }
  return totals;
}

Doubles columnLogSoftmax(Doubles x) {
  const Doubles totals = columnLogSumExp(x);
  for (size_t i = 0; i < x.size(); ++i)
    x[i] -= totals[i % 2];
  return x;
}

Doubles columnSoftmax(const Doubles& x) {
  Doubles y = columnLogSoftmax(x);
  for (double& value : y)
    value = std::exp(value);
  return y;
}

TEST(Softmax, AndItsLogarithmsSurviveLogitsWhoseExponentialsWouldNot) {
  const Values x{200, -200, 201, -202.5, 198.5, -199};
  const Values upstream = randomValues(6, 2);
  const Values perColumn{0.5, -2};
  Probe probe;
  probe.watch("softmax", softmax(probe.variable("a", {3, 2}, x), 0), upstream);
  probe.watch("logSoftmax", logSoftmax(probe.variable("b", {3, 2}, x), 0), upstream);
  probe.watch("logSumExp", logSumExp(probe.variable("c", {3, 2}, x), 0), perColumn);
  probe.run();

  const Doubles wide(x.begin(), x.end());
  const double bound = tolerance(f32, {.roundings = kChain, .terms = 3});
  EXPECT_TRUE(near(probe.value("softmax"), columnSoftmax(wide), bound));
  EXPECT_TRUE(near(probe.value("logSoftmax"), columnLogSoftmax(wide), bound));
  EXPECT_TRUE(near(probe.value("logSumExp"), columnLogSumExp(wide), bound));
  EXPECT_TRUE(near(probe.gradient("a"), numericalGradient(columnSoftmax, wide, upstream), bound));
  EXPECT_TRUE(
      near(probe.gradient("b"), numericalGradient(columnLogSoftmax, wide, upstream), bound));
  EXPECT_TRUE(
      near(probe.gradient("c"), numericalGradient(columnLogSumExp, wide, perColumn), bound));
}

TEST(Softmax, GivesMinusInfinityNoWeight) {
  Probe probe;
  probe.watch("p", softmax(probe.variable("x", {3}, {1, -kInfinity, 1})), {1, 5, 0});
  probe.watch("none", logSumExp(probe.root().full({2}, -kInfinity)));
  probe.run();
  EXPECT_EQ(probe.value("p"), (Values{0.5, 0, 0.5}));
  EXPECT_EQ(probe.gradient("x"), (Values{0.25, 0, -0.25}));
  EXPECT_EQ(probe.value("none"), Values{-kInfinity});
}

TEST(Shapes, PadSplitMeanAndOneHotPlaceEveryElement) {
  Probe probe;
  const Tensor padded = pad(probe.variable("padded", {2, 2}, {1, 2, 3, 4}), -1, 1, 2, 9);
  probe.watch("pad", padded, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9});
  probe.watch("padIds", pad(probe.root().iota(2), 0, 0, 1, kIgnoredLabel));
  const auto pieces = split(probe.variable("cut", {2, 3}, {1, 2, 3, 4, 5, 6}), 1, {1, 2});
  probe.watch("left", pieces[0], {7, 8});
  probe.watch("right", mean(pieces[1], 0));
  probe.watch("hot", oneHot(probe.root(), probe.root().constant({3}, Ids{2, -1, 0}), 3));
  probe.run();

  EXPECT_EQ(probe.value("pad"), (Values{9, 1, 2, 9, 9, 9, 3, 4, 9, 9}));
  EXPECT_EQ(probe.gradient("padded"), (Values{1, 2, 6, 7}));
  EXPECT_EQ(probe.value("padIds"), (Values{0, 1, -100}));
  EXPECT_EQ(probe.value("left"), (Values{1, 4}));
  EXPECT_EQ(probe.value("right"), (Values{3.5, 4.5}));
  EXPECT_EQ(probe.gradient("cut"), (Values{7, 0.5, 0.5, 8, 0.5, 0.5}));
  EXPECT_EQ(probe.value("hot"), (Values{0, 0, 1, 0, 0, 0, 1, 0, 0}));
}

TEST(Arithmetic, CompoundAssignmentLeavesOtherCopiesAlone) {
  Probe probe;
  const Tensor x = probe.variable("x", {1}, {3});
  Tensor y = x;
  y += 5;
  y *= x;
  y -= 4;
  y /= 2;
  probe.watch("y", y);
  probe.run();
  EXPECT_EQ(probe.value("y"), Values{10});
  EXPECT_EQ(probe.gradient("x"), Values{5.5});
}

double moment(const Values& samples, int order) {
  double total = 0;
  for (const double sample : samples)
    total += std::pow(sample, order);
  return total / static_cast<double>(samples.size());
}

TEST(Initializers, DrawFromTheirDistributions) {
  constexpr int64_t kSamples = 100'000;
  Graph g;
  g.output("normal", g.root().parameter("normal", {kSamples}, init::normal(2)));
  g.output("uniform", g.root().parameter("uniform", {kSamples}, init::uniform(-1, 3)));
  g.output("constant", g.root().parameter("constant", {2}, init::constant(0.25)));
  Outputs drawn = Trainer(compile(g)).predict({});

  // For N(0, 4), the deviations of x, x^2 and x^4 are 2, 4 sqrt(2) and 16 sqrt(96).
  EXPECT_NEAR(moment(drawn["normal"], 1), 0, samplingTolerance(2, kSamples));
  EXPECT_NEAR(moment(drawn["normal"], 2), 4, samplingTolerance(4 * std::sqrt(2), kSamples));
  EXPECT_NEAR(moment(drawn["normal"], 4), 48, samplingTolerance(16 * std::sqrt(96), kSamples));
  EXPECT_NEAR(moment(drawn["uniform"], 1), 1, samplingTolerance(4 / std::sqrt(12), kSamples));
  const auto [lowest, highest] = std::ranges::minmax(drawn["uniform"]);
  EXPECT_TRUE(lowest >= -1 && lowest < -0.99) << lowest;
  EXPECT_TRUE(highest <= 3 && highest > 2.99) << highest;
  EXPECT_EQ(drawn["constant"], (Values{0.25, 0.25}));
}

} // namespace
} // namespace ingot::test
