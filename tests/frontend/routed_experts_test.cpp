// Experts that drop no token, beside the same experts run on every token.

#include "tests/support/probe.h"

#include <ingot/functional.h>
#include <ingot/grouped_matmul.h>
#include <ingot/lora.h>

#include <cmath>

namespace ingot::test {
namespace {

constexpr int64_t kTokens = 5;
constexpr int64_t kWidth = 4;
constexpr int64_t kExperts = 3;
/// The first expert is idle, and one token chooses an expert twice.
const Ids kChoices = {1, 2, 2, 1, 2, 2, 1, 2, 2, 1};
const double kTolerance = tolerance(f32, {.roundings = 16, .terms = 32});

/// Row-wise, with many kinds of op.
Tensor rowWise(const Scope& s, const Tensor& x, const Tensor& shared) {
  const Tensor gain = exp(s.parameter("gain", {kWidth}, init::normal(0.5)));
  Tensor h = nn::layerNorm(s / "norm", nn::swiGlu(s / "mlp", x, 6, {.bias = true})) * gain;
  h = softmax(h + matmul(x, shared, s.parameter("shift", {kWidth}, init::normal(1))));
  h = cumsum(flip(h, -1)) + sort(gelu(x)).values + sum(shared, 0);
  const Tensor heads = nn::linear(s / "heads", reshape(h, {-1, 2, 1, 2}), 2);
  return reshape(attention(s, heads, heads, heads), {1, -1, kWidth});
}

/// What `routed` must give.
Tensor chosenOfAll(const Scope& s, const StackedExperts& experts, const Tensor& x) {
  const Tensor all = reshape(experts(broadcast(x, {kExperts, kTokens, kWidth})), {-1, kWidth});
  const Tensor token = reshape(s.iota(kTokens), {-1, 1});
  return take(all, s.constant({kTokens, 2}, kChoices) * kTokens + token);
}

void expectAlike(Probe& actual, Probe& expected) {
  EXPECT_TRUE(near(actual.value("y"), expected.value("y"), kTolerance));
  for (const std::string& path : expected.graph().parameterPaths())
    EXPECT_TRUE(near(actual.gradient(path), expected.gradient(path), kTolerance)) << path;
}

/// Compares the results and all gradients of both ways. `loss` may take gradients itself.
void expectAsAllExperts(const std::function<Expert(Probe&)>& expertFor,
                        const std::function<Tensor(const Tensor& y, const Tensor& x)>& loss = {}) {
  const auto run = [&](Probe& probe, bool isRouted) {
    const Scope root = probe.root();
    const Tensor x = probe.variable("x", {kTokens, kWidth}, randomValues(kTokens * kWidth, 1));
    const StackedExperts experts = stackExperts(root / "e", kExperts, x.shape(), expertFor(probe));
    EXPECT_TRUE(experts.isRowWise());
    const Tensor y = isRouted ? experts.routed(x, root.constant({kTokens, 2}, kChoices))
                              : chosenOfAll(root, experts, x);
    const Tensor seen = loss ? loss(y, x) : y;
    probe.watch("y", seen, randomValues(elementCount(seen.shape()), 2));
    probe.run();
    // Zeros, as a bias and an adapter start with, would hide a wrong term.
    for (const std::string& path : probe.graph().parameterPaths())
      probe.trainer().set(path, randomValues(std::ssize(probe.trainer().get(path)), path.size()));
    probe.trainer().step({});
  };
  Probe routed;
  Probe plain;
  run(routed, true);
  run(plain, false);
  expectAlike(routed, plain);
}

Tensor plainMlp(const Scope& s, const Tensor& x) { return nn::swiGlu(s, x, 6, {.bias = true}); }

TEST(RoutedExperts, MayBeAnyRowWiseFunction) {
  expectAsAllExperts([](Probe& probe) -> Expert {
    const Tensor shared = probe.variable("shared", {kWidth, kWidth}, randomValues(16, 3));
    return [shared](const Scope& s, const Tensor& x) {
      return reshape(rowWise(s, x, shared), x.shape());
    };
  });
}

TEST(RoutedExperts, HaveASecondDerivative) {
  expectAsAllExperts([](Probe&) { return plainMlp; },
                     [](const Tensor& y, const Tensor& x) { return grad(sum(square(y)), x); });
}

TEST(RoutedExperts, MayHaveAdapters) {
  expectAsAllExperts([](Probe&) {
    return [](const Scope& s, const Tensor& x) {
      return lora({.rank = 2, .alpha = 3}, [&] { return plainMlp(s, x); });
    };
  });
}

TEST(RoutedExperts, MayStandInAScan) {
  constexpr int64_t kSteps = 3;
  const auto run = [&](Probe& probe, bool isScan) {
    const auto layer = [](const Scope& s, const Tensor& h) {
      return h + nn::moe(s, h, plainMlp, {.experts = 3, .topK = 2, .dropless = true}).output;
    };
    const Scope s = probe.root() / "moe";
    Tensor h = probe.variable("x", {kTokens, kWidth}, randomValues(kTokens * kWidth, 1));
    if (isScan)
      h = scan(h, s.full({kSteps}, 0), [&](const Tensor& carry, const Tensor&) {
            return std::pair(layer(s, carry), Tensor());
          }).first;
    for (int step = 0; step < (isScan ? 0 : kSteps); ++step)
      h = layer(step == 0 ? s : s.reuse(std::to_string(step)), h);
    probe.watch("y", h, randomValues(kTokens * kWidth, 2));
    probe.run();
  };
  Probe looped;
  Probe unrolled;
  run(looped, true);
  run(unrolled, false);
  expectAlike(looped, unrolled);
}

TEST(RoutedExperts, MayBeFrozenInSixteenBits) {
  Graph g;
  const Expert expert = [](const Scope& s, const Tensor& x) {
    return lora({.rank = 2}, [&] { return plainMlp(s, x); });
  };
  const Tensor x = g.root().constant({kTokens, kWidth}, randomValues(kTokens * kWidth, 1));
  const auto mixed = nn::moe(g.root(), x, expert, {.experts = 3, .topK = 2, .dropless = true});
  freezeAllButAdapters(g);
  g.minimize(sum(square(mixed.output - x)), SGD{.rate = 0.05});
  const auto lossesOf = [](const Program& program) {
    Trainer trainer(program);
    return Values{trainer.step({}).loss, trainer.step({}).loss, trainer.step({}).loss};
  };
  const Program whole = compile(g, onTestDevice());
  const Program halved = compile(g, onTestDevice({.precision = bf16}));
  EXPECT_TRUE(std::ranges::any_of(halved.plan().decisions, [](const std::string& sentence) {
    return sentence.find("of frozen weights in bf16") != std::string::npos;
  }));
  const Values losses = lossesOf(halved);
  EXPECT_LT(losses.back(), losses.front());
  EXPECT_TRUE(near(losses, lossesOf(whole), tolerance(bf16)));
}

TEST(RoutedExperts, WhatMixesRowsIsRefusedAtItsLine) {
  const auto errorWith = [](const Expert& expert) {
    return errorOf([&] {
      Graph g;
      nn::moe(g.root(), g.input("x", f32, {8, 2}), expert, {.dropless = true});
    });
  };
  const std::string nextLine = ":" + std::to_string(__LINE__ + 1);
  const Expert centres = [](const Scope&, const Tensor& x) { return x - sum(x, 0); };
  EXPECT_TRUE(mentions(errorWith(centres), {"every row alike", "the reduce [1,2]", nextLine}));
  const Expert counts = [](const Scope& s, const Tensor& x) {
    return x * reshape(cast(s.iota(8), f32), {8, 1});
  };
  EXPECT_TRUE(mentions(errorWith(counts), {"every row alike", "the iota [8]"}));
  const Expert looksUp = [](const Scope& s, const Tensor& x) {
    return nn::embedding(s, argmax(x, -1), 2, 2);
  };
  EXPECT_TRUE(mentions(errorWith(looksUp), {"only in linear layers", "the gather"}));
  const Expert doubles = [](const Scope&, const Tensor& x) { return reshape(x, {16, 1}); };
  EXPECT_TRUE(mentions(errorWith(doubles), {"a row for each of its 8 rows", "[16,1]"}));
}

TEST(RoutedExperts, ABadChoiceIsAnError) {
  Graph g;
  const StackedExperts experts =
      stackExperts(g.root(), 2, {1, 1}, [](const Scope& s, const Tensor& x) {
        return nn::linear(s, x, 1, {.bias = false});
      });
  const Tensor x = g.root().full({2, 1}, 1);
  EXPECT_TRUE(mentions(errorOf([&] { experts.routed(x, g.root().iota(2)); }), {"[tokens,k]"}));
  g.output("y", experts.routed(x, g.input("to", i32, {2, 1})));
  Trainer trainer(compile(g, onTestDevice()));
  for (const Ids& bad : {Ids{0, 2}, Ids{-7, 1}})
    EXPECT_TRUE(
        mentions(errorOf([&] { trainer.predict({{"to", bad}}); }), {"to[", "outside [0, 2)"}));
}

TEST(RoutedExperts, APredictionReadsOnlyTheChosenExpertsAndItsOwnToken) {
  for (const bool dropless : {false, true}) {
    Graph g;
    const nn::MoeResult mixed = nn::moe(g.root(), g.input("x", f32, {9, kWidth}), plainMlp,
                                        {.experts = 3, .dropless = dropless});
    g.output("y", mixed.output);
    Trainer trainer(compile(g, onTestDevice({.precision = bf16})));
    // Tokens choose the first expert or the second, by the sign of their first element.
    trainer.set("gate/weight", Values{1, 0, 0, 0, -1, 0, 0, 0, 0, 0, 0, 0});
    Values down = trainer.get("experts/down/weight");
    std::fill(down.begin() + (2 * kWidth * 6), down.end(), NAN);
    trainer.set("experts/down/weight", down);
    const auto lastRowAmong = [&](uint32_t seed) {
      Values x = randomValues(9 * kWidth, seed);
      std::fill(x.end() - kWidth, x.end(), 0.5F);
      const Values y = trainer.predict({{"x", x}}).at("y");
      EXPECT_TRUE(std::ranges::all_of(y, [](float value) { return std::isfinite(value); }));
      return Values(y.end() - kWidth, y.end());
    };
    EXPECT_GT(norm(lastRowAmong(1)), 0);
    EXPECT_TRUE(sameBits(lastRowAmong(1), lastRowAmong(2)));
  }
}

TEST(RoutedExperts, AGroupedProductGivesEachRowItsGroupsMatrix) {
  // The second group is empty, and the last row has none.
  const Ids ends = {2, 2, 4};
  const Ids groups = {0, 0, 2, 2, 0};
  const Values upstream = randomValues(kTokens * 6, 3);
  Probe probe;
  for (const std::string way : {"grouped", "dense"}) {
    const Tensor x =
        probe.variable(way + "-x", {kTokens, kWidth}, randomValues(kTokens * kWidth, 1));
    const Tensor w =
        probe.variable(way + "-w", {kExperts, kWidth, 6}, randomValues(kExperts * kWidth * 6, 2));
    const Tensor each = sum(unsqueeze(x, 2) * take(w, probe.root().constant({kTokens}, groups)), 1);
    probe.watch(way,
                way == "grouped" ? groupedMatmul(x, w, probe.root().constant({kExperts}, ends))
                                 : where(unsqueeze(probe.root().iota(kTokens) < 4, 1), each, 0),
                upstream);
  }
  probe.run();
  EXPECT_LE(relativeError(probe.value("grouped"), probe.value("dense")), kTolerance);
  EXPECT_LE(relativeError(probe.gradient("grouped-x"), probe.gradient("dense-x")), kTolerance);
  EXPECT_LE(relativeError(probe.gradient("grouped-w"), probe.gradient("dense-w")), kTolerance);
}

TEST(RoutedExperts, AGroupedProductRefusesEndsThatFallOrPassItsRows) {
  Graph g;
  const Tensor x = g.root().full({kTokens, kWidth}, 1);
  const Tensor w = g.root().parameter("w", {2, kWidth, 3}, init::normal(1));
  EXPECT_TRUE(mentions(errorOf([&] { groupedMatmul(x, w, g.root().iota(3)); }), {"[G]", "[3]"}));
  g.output("y", groupedMatmul(x, w, g.input("ends", i32, {2})));
  Trainer trainer(compile(g, onTestDevice()));
  for (const Ids& bad : {Ids{3, 2}, Ids{-1, 2}, Ids{2, 1 << 30}})
    EXPECT_TRUE(
        mentions(errorOf([&] { trainer.predict({{"ends", bad}}); }), {"ascend within [0, 5]"}));
}

} // namespace
} // namespace ingot::test
