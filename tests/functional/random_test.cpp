#include "tests/functional/cases.h"

#include <cmath>

namespace ingot::test {
namespace {

constexpr int64_t kDraws = 20000;

Outputs drawnFrom(const Graph& g) { return Trainer(compile(g, onTestDevice())).predict({}); }

template <class Numbers, class Test>
void expectShare(const Numbers& draws, double probability, Test holds) {
  EXPECT_NEAR(static_cast<double>(std::ranges::count_if(draws, holds)) / draws.size(), probability,
              samplingTolerance(std::sqrt(probability * (1 - probability)), draws.size()));
}

TEST(RandomDraws, FollowTheirDistributions) {
  Graph g;
  const Scope s = g.root();
  const Values shares = {0.5, 0, 0.125, 0.375};
  const Tensor p = broadcast(s.constant({4}, shares), {kDraws, 4});
  g.output("class", categorical(s / "class", log(p) + 1000));
  g.output("hot", argmax(gumbelSoftmax(s / "hot", log(p), {.temperature = 2, .hard = true}), -1));
  g.output("tie", categorical(s / "tie", s.full({kDraws, 2}, 1e9)));
  g.output("coin", bernoulli(s / "coin", s.full({kDraws}, 0.3)));
  g.output("wait", exponential(s / "wait", {kDraws}));
  g.output("gumbel", gumbel(s / "gumbel", {kDraws}));
  const Outputs drawn = drawnFrom(g);
  for (const char* name : {"class", "hot"})
    for (int32_t label = 0; label < 4; ++label)
      expectShare(drawn.integers(name), shares[label], [&](int32_t x) { return x == label; });
  expectShare(drawn.integers("tie"), 0.5, [](int32_t x) { return x == 1; });
  expectShare(drawn.integers("coin"), 0.3, [](int32_t x) { return x == 1; });
  for (const double t : {0.0, 0.5, 2.0, 5.0}) {
    expectShare(drawn.at("wait"), std::exp(-t), [&](float x) { return x > t; });
    expectShare(drawn.at("gumbel"), std::exp(-std::exp(1 - t)), [&](float x) { return x < t - 1; });
  }
}

TEST(RandomDraws, AHardGumbelSoftmaxIsOneHotWithTheSoftGradient) {
  const auto run = [](bool hard) {
    Probe probe;
    const Tensor logits = probe.variable("x", {3}, {0, 1, -1});
    probe.watch("y", gumbelSoftmax(probe.root() / "draw", logits, {.hard = hard}), {1, 2, 4});
    probe.run();
    return std::pair(probe.value("y"), probe.gradient("x"));
  };
  const auto [soft, softGradient] = run(false);
  const auto [hard, hardGradient] = run(true);
  Values expected(3);
  expected[std::ranges::max_element(soft) - soft.begin()] = 1;
  EXPECT_EQ(hard, expected);
  EXPECT_TRUE(near(hardGradient, softGradient, tolerance(f32)));
  EXPECT_GT(norm(softGradient), 0);
}

TEST(RandomDraws, IntegersAndPermutationsAreUniform) {
  Graph g;
  const Scope s = g.root();
  g.output("die", randint(s / "die", {kDraws}, -2, 4));
  g.output("wide", randint(s / "wide", {kDraws}, 0, 3 << 29));
  g.output("order", randperm(s / "order", 3000));
  const Outputs drawn = drawnFrom(g);
  for (int32_t face = -3; face <= 4; ++face)
    expectShare(drawn.integers("die"), face >= -2 && face < 4 ? 1.0 / 6 : 0,
                [&](int32_t x) { return x == face; });
  expectShare(drawn.integers("wide"), 1.0 / 3, [](int32_t x) { return x >= 1 << 30; });
  expectShare(drawn.integers("wide"), 0.25, [](int32_t x) { return x % 4 == 3; });

  Ids order = drawn.integers("order");
  expectShare(std::span(order).first(1000), 0.5, [](int32_t x) { return x < 1500; });
  std::ranges::sort(order);
  for (int32_t i = 0; i < 3000; ++i)
    ASSERT_EQ(order[i], i);
}

} // namespace
} // namespace ingot::test
