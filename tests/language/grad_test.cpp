// What the random programs do not reach: dropout, regions, ranges and misuse.

#include "tests/conformance/oracle.h"
#include "tests/support/probe.h"

#include <gmock/gmock.h>
#include <ingot/functional.h>

namespace ingot::test {
namespace {

TEST(Grad, NestsToAnyOrder) {
  Graph g;
  const Tensor x = g.input("x", f32, {2});
  Tensor y = pow(x, 4);
  for (const char* order : {"1", "2", "3", "4"})
    g.output(order, y = grad(sum(y), x));
  Outputs slopes = Trainer(compile(g, onTestDevice())).predict({{"x", Values{2, -1}}});
  EXPECT_EQ(slopes["1"], (Values{32, -4}));
  EXPECT_EQ(slopes["2"], (Values{48, 12}));
  EXPECT_EQ(slopes["3"], (Values{48, -24}));
  EXPECT_EQ(slopes["4"], (Values{24, 24}));
}

TEST(Grad, OfAFractionalPowerNestsAtZero) {
  Graph g;
  const Tensor x = g.input("x", f32, {2});
  Tensor y = pow(x, 3.5);
  for (const char* order : {"1", "2", "3"})
    g.output(order, y = grad(sum(y), x));
  Outputs slopes = Trainer(compile(g, onTestDevice())).predict({{"x", Values{0, 4}}});
  EXPECT_THAT(slopes["2"], testing::ElementsAre(0, testing::FloatEq(70)));
  EXPECT_THAT(slopes["3"], testing::ElementsAre(0, testing::FloatEq(26.25)));
}

TEST(Grad, OfAPowerOfTensorsNestsAtZero) {
  Graph g;
  const Tensor x = g.input("x", f32, {2});
  Tensor y = pow(x, fullLike(x, 2));
  for (const char* order : {"1", "2", "3"})
    g.output(order, y = grad(sum(y), x));
  Outputs slopes = Trainer(compile(g, onTestDevice())).predict({{"x", Values{0, 1}}});
  EXPECT_EQ(slopes["2"], (Values{2, 2}));
  EXPECT_EQ(slopes["3"], (Values{0, 0}));
}

TEST(Grad, TellsTheResultOfAnOpThatChangesNothingFromItsOperand) {
  Graph g;
  const Tensor x = g.input("x", f32, {1, 2});
  std::vector<Tensor> slopes;
  for (const Tensor& q : {reshape(x, {1, 2}), broadcast(x, {1, 2}), slice(x, 1, 0, 2), cast(x, f32),
                          permute(x, {0, 1}), transpose(x, 1, 1), concat({x}, 0), sum(x, keep(0))})
    slopes.push_back(grad(sum(q * x), q));
  g.output("y", concat(slopes, 0));
  const Values y = Trainer(compile(g, onTestDevice())).predict({{"x", Values{1, 3}}})["y"];
  for (size_t i = 0; i < y.size(); ++i)
    EXPECT_EQ(y[i], i % 2 == 0 ? 1 : 3) << "op " << i / 2;
}

TEST(Grad, OfAConstantGradientIsZero) {
  Graph g;
  const Tensor x = g.input("x", f32, {2});
  g.output("y", x + grad(sum(grad(sum(x * 3), x)), x));
  EXPECT_EQ(Trainer(compile(g, onTestDevice())).predict({{"x", Values{1, 2}}})["y"],
            (Values{1, 2}));
}

TEST(Grad, SecondDerivativesOfActivationsStayFinite) {
  Graph g;
  const Tensor x = g.input("x", f32, {4});
  const Tensor y = sigmoid(x) + silu(x) + softplus(x) + gelu(x) + geluErf(x) + relu(x) + tanh(x);
  g.output("y", grad(sum(grad(sum(y), x)), x));
  Trainer trainer(compile(g, onTestDevice()));
  EXPECT_THAT(trainer.predict({{"x", Values{-200, 200, -1e6, 1e6}}})["y"],
              testing::Each(testing::FloatNear(0, 1e-6)));
}

// The gradient for v is linear in the weights of the sum, with attention's dropped probabilities as
// its matrix. Its own gradient for those weights is therefore that attention again.
TEST(Grad, TheSecondDerivativeOfAttentionHasItsDropoutMaskAndItsHiddenKeys) {
  Experiment e;
  const Tensor q = e.input({2, 70, 2, 4});
  const Tensor v = e.input({2, 70, 1, 4});
  const Tensor mask = e.integers({2, 1, 70, 70}, 4) != 0;
  const Tensor out = attention(e.scope(), q, e.input({2, 70, 1, 4}), v,
                               {.causal = true, .mask = mask, .dropout = 0.5});
  const Tensor weights = e.input(out.shape());
  e.observe(out);
  e.observe(grad(sum(grad(sum(out * weights), v) * stopGradient(v)), weights));
  const Observation seen = e.run();
  EXPECT_TRUE(near(seen.at("output/1"), seen.at("output/0"), tolerance(f32, {16, 70})));
}

TEST(LongGrad, ConformsThroughStridedAndTransposedConvolutionsPoolingAndBatchNorm) {
  Experiment e;
  const Tensor x = e.input({2, 6, 6, 4});
  const Tensor filter = e.parameter({3, 3, 2, 4});
  const ConvolutionOptions options = {.stride = 2, .padding = 1, .groups = 2};
  Tensor y = tanh(nn::batchNorm(e.scope(), convolution(x, filter, {}, options)));
  y = maxPool(transposedConvolution(y, filter, {}, options), {.kernel = 2});
  for (const Tensor& slope : grad(sum(sin(y)), {x, filter}))
    e.observe(slope);
  for (const DType precision : {f32, f16})
    expectConforms(e, precision, 1 << 12);
}

TEST(Grad, IsZeroWhereNoGradientFlowsAndAnErrorWhereNothingDoes) {
  Graph g;
  const Tensor x = g.input("x", f32, {2});
  const Tensor y = sum(stopGradient(x) + floor(x));
  EXPECT_TRUE(mentions(errorOf([&] { grad(y, reshape(x, {2, 1})); }),
                       {"grad_test.cpp", "not computed from this [2,1]"}));
  EXPECT_TRUE(mentions(errorOf([&] { grad(x, x); }), {"needs a scalar, not [2]"}));
  EXPECT_TRUE(mentions(errorOf([&] { grad(y, cast(x, i32)); }), {"must be f32"}));

  const auto add = [](const Tensor& total, const Tensor& row) {
    return std::pair(total + row, row);
  };
  const Tensor total = scan(y, x, add).first;
  const auto nested = [&](const Tensor& carry, const Tensor& row) {
    return std::pair(carry, grad(total * row, x));
  };
  EXPECT_TRUE(mentions(errorOf([&] { scan(y, x, nested); }), {"through a scan outside it"}));

  g.output("zero", grad(y, x));
  EXPECT_EQ(Trainer(compile(g, onTestDevice())).predict({})["zero"], Values(2));
}

} // namespace
} // namespace ingot::test
