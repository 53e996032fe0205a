#include "tests/conformance/oracle.h"
#include "tests/support/device.h"
#include "tests/support/expectations.h"

#include <gtest/gtest.h>

#include <cmath>

namespace ingot::test {
namespace {

struct Case {
  const char* name;
  DType precision = f32;
  int64_t batch = 1, queries = 70, keys = 70, heads = 2, groups = 2, size = 8, valueSize = 8;
  bool causal = false, mask = false, bias = false, packed = false;
  double dropout = 0;
  int64_t window = 0;
  double softcap = 0;
  /// Documents of this length lie one after another.
  int64_t documentLength = 0;
};

std::ostream& operator<<(std::ostream& stream, const Case& c) { return stream << c.name; }

Tensor attend(Experiment& e, const Case& c) {
  const Tensor q = e.input({c.batch, c.queries, c.heads, c.size});
  const Tensor k = e.input({c.batch, c.keys, c.groups, c.size});
  const Tensor v = e.input({c.batch, c.keys, c.groups, c.valueSize});
  AttentionOptions options = {.scale = 0.7,
                              .causal = c.causal,
                              .dropout = c.dropout,
                              .window = c.window,
                              .softcap = c.softcap};
  if (c.mask) { // Some queries see no key at all.
    const Tensor seesAny = e.integers({c.queries, 1}, 5) > 0;
    options.mask = seesAny & (e.integers({c.batch, 1, c.queries, c.keys}, 3) > 0);
  }
  if (c.bias)
    options.bias = e.parameter({c.heads, c.queries, c.keys});
  if (c.packed)
    options.documents = e.integers({c.batch, c.queries}, 3);
  if (c.documentLength > 0) {
    std::vector<int32_t> numbers(c.batch * c.queries);
    for (int64_t i = 0; i < std::ssize(numbers); ++i)
      numbers[i] = static_cast<int32_t>(i / c.documentLength);
    options.documents = e.scope().constant({c.batch, c.queries}, numbers);
  }
  return attention(e.scope(), q, k, v, options);
}

TEST(AttentionBias, IsLookedUpWithTheHeadsLast) {
  Experiment e;
  const Tensor table = take(e.parameter({11, 3}), e.integers({37, 21}, 11));
  const Tensor k = e.input({2, 21, 3, 8});
  e.observe(
      attention(e.scope(), e.input({2, 37, 3, 8}), k, k, {.bias = permute(table, {2, 0, 1})}));
  expectConforms(e, f32, 37 * 21);
}

class Attention : public testing::TestWithParam<Case> {};

TEST_P(Attention, GivesTheInterpretersOutputAndGradients) {
  Experiment e;
  e.observe(attend(e, GetParam()));
  expectConforms(e, GetParam().precision, std::max(GetParam().keys, GetParam().size) * 4);
}

INSTANTIATE_TEST_SUITE_P(
    Options, Attention,
    testing::Values(
        Case{.name = "single",
             .queries = 1,
             .keys = 1,
             .heads = 1,
             .groups = 1,
             .size = 1,
             .valueSize = 1},
        Case{.name = "causalDropout",
             .queries = 300,
             .keys = 300,
             .heads = 1,
             .groups = 1,
             .causal = true,
             .dropout = 0.2},
        Case{.name = "groupedCross",
             .batch = 2,
             .queries = 19,
             .keys = 131,
             .heads = 4,
             .size = 17,
             .valueSize = 5},
        Case{.name = "maskedAndBiased", .batch = 2, .keys = 33, .mask = true, .bias = true},
        Case{.name = "causalBiasedPacked", .causal = true, .bias = true, .packed = true},
        Case{.name = "hiddenTiles",
             .batch = 2,
             .queries = 301,
             .keys = 301,
             .groups = 1,
             .documentLength = 97},
        Case{.name = "hiddenTilesBf16",
             .precision = bf16,
             .queries = 401,
             .keys = 401,
             .heads = 1,
             .groups = 1,
             .causal = true,
             .dropout = 0.1,
             .documentLength = 191},
        Case{.name = "wholeTilesBf16",
             .precision = bf16,
             .queries = 128,
             .keys = 128,
             .groups = 1,
             .size = 64,
             .valueSize = 64,
             .causal = true,
             .dropout = 0.1},
        Case{.name = "oddCrossBf16",
             .precision = bf16,
             .queries = 101,
             .keys = 37,
             .groups = 1,
             .size = 17,
             .valueSize = 35,
             .mask = true},
        Case{.name = "oddCausalBf16",
             .precision = bf16,
             .queries = 203,
             .keys = 203,
             .heads = 1,
             .groups = 1,
             .size = 5,
             .valueSize = 1,
             .causal = true,
             .bias = true,
             .dropout = 0.1},
        Case{.name = "windowCapped",
             .queries = 301,
             .keys = 301,
             .groups = 1,
             .causal = true,
             .window = 70,
             .softcap = 0.5},
        Case{.name = "windowBothWaysBf16",
             .precision = bf16,
             .queries = 333,
             .keys = 333,
             .heads = 1,
             .groups = 1,
             .size = 40,
             .valueSize = 40,
             .dropout = 0.1,
             .window = 98,
             .softcap = 2},
        Case{.name = "narrowWindowBiased",
             .precision = bf16,
             .queries = 201,
             .keys = 201,
             .heads = 1,
             .groups = 1,
             .causal = true,
             .mask = true,
             .bias = true,
             .window = 3,
             .softcap = 1},
        Case{.name = "everythingF16",
             .precision = f16,
             .batch = 2,
             .groups = 1,
             .size = 32,
             .valueSize = 32,
             .causal = true,
             .mask = true,
             .bias = true,
             .packed = true,
             .dropout = 0.1}),
    [](const testing::TestParamInfo<Case>& info) { return info.param.name; });

// f32 has no digits left for the logarithm of the softmax's sum beside a score of a billion.
TEST(AttentionRange, HugeEqualScoresShareTheGradient) {
  for (const DType precision : {f32, bf16, f16}) {
    for (const bool isBiased : {true, false}) {
      SCOPED_TRACE(std::string(toString(precision)) + (isBiased ? ", by a bias" : ", by q k"));
      Graph g;
      const Scope s = g.root();
      const float entry = isBiased ? 0 : 16384;
      const Tensor v = s.parameter("v", {1, 4, 1, 1}, init::zeros());
      AttentionOptions options = {.scale = 0.7};
      if (isBiased)
        options.bias = s.parameter("bias", {4}, init::zeros()) - 1e9;
      const Tensor out =
          attention(s, s.full({1, 1, 1, 8}, entry), s.full({1, 4, 1, 8}, entry), v, options);
      g.minimize(sum(out), SGD{});
      Trainer trainer(compile(g, onTestDevice({.precision = precision, .lossScaling = false})));
      trainer.set("v", std::vector<float>{1, 2, 3, 6});
      const double bound = tolerance(precision);
      EXPECT_NEAR(trainer.step({}).loss, 3, 3 * bound);
      EXPECT_TRUE(near(trainer.gradient("v"), {0.25, 0.25, 0.25, 0.25}, bound));
      if (isBiased)
        EXPECT_TRUE(near(trainer.gradient("bias"), {-0.5, -0.25, 0, 0.75}, bound));
    }
  }
}

TEST(AttentionRange, ProbabilitiesRoundBeforeTheirProduct) {
  // The weights are 1 and 1 - 2^-13, which round to equal ones in both types.
  for (const DType precision : {f32, bf16, f16}) {
    Graph g;
    const Scope s = g.root();
    const Tensor v = s.constant({1, 2, 1, 1}, std::vector<float>{16384, -16384});
    const Tensor bias = g.input("bias", f32, {2});
    g.output("y",
             attention(s, s.full({1, 1, 1, 8}, 0), s.full({1, 2, 1, 8}, 0), v, {.bias = bias}));
    const std::vector<float> scores = {0, -0x1p-13F};
    Trainer trainer(compile(g, onTestDevice({.precision = precision})));
    EXPECT_NEAR(trainer.predict({{"bias", scores}}).at("y").front(), precision == f32 ? 1 : 0,
                16384 * tolerance(f32));
  }
}

TEST(AttentionWindow, FollowsThePastOfEachSequence) {
  Experiment e;
  const Tensor past = e.scope().constant({3}, std::vector<int32_t>{0, 130, 245});
  const Tensor cache = stopGradient(e.input({3, 250, 1, 8}));
  for (const int64_t queries : {1, 37}) {
    const Tensor q = stopGradient(e.input({3, queries, 2, 8}));
    e.observe(attention(e.scope(), q, cache, cache,
                        {.causal = true, .past = past, .window = 20, .softcap = 0.5}));
  }
  expectConforms(e, f32, 80);
}

// In a tile that is computed, a hidden NaN would spoil the product, as zero times NaN.
TEST(AttentionWindow, SkipsTheTilesOutsideIt) {
  constexpr int64_t kTime = 600;
  for (const bool causal : {true, false}) {
    Experiment e;
    std::vector<float> values(kTime * 8, 0.5);
    values.front() = values.back() = NAN;
    const Tensor x = e.input({1, kTime, 1, 8}, values);
    e.observe(attention(e.scope(), x, x, x, {.causal = causal, .window = 16}));
    const Observation seen = e.run();
    for (const char* name : {"output/0", "gradient/input0"})
      for (int64_t i = 290 * 8; i < 310 * 8; ++i)
        ASSERT_TRUE(std::isfinite(seen.at(name)[i])) << name << " at " << i;
  }
}

TEST(AttentionWindow, RefusesWhatItCannotMean) {
  Graph g;
  const Tensor q = g.input("q", f32, {1, 2, 1, 8});
  const Tensor k = g.input("k", f32, {1, 3, 1, 8});
  const auto errorFor = [&](const Tensor& keys, const AttentionOptions& options) {
    return errorOf([&] { attention(g.root(), q, keys, keys, options); });
  };
  EXPECT_TRUE(mentions(errorFor(k, {.window = 5}), {__FILE__, "window with 2 queries and 3 keys"}));
  EXPECT_TRUE(mentions(errorFor(q, {.window = -1}), {"a window of at least 0, not -1"}));
  EXPECT_TRUE(mentions(errorFor(q, {.softcap = -1}), {"needs a softcap"}));
  EXPECT_TRUE(mentions(errorFor(q, {.softcap = NAN}), {"needs a softcap"}));
}

TEST(AttentionViews, ReadAndWriteOneFusedProjection) {
  Experiment e;
  const Tensor qkv = e.input({2, 21, 4, 32});
  const Tensor q = slice(qkv, 2, 0, 2);
  const Tensor k = slice(qkv, 2, 2, 3);
  e.observe(attention(e.scope(), q, k, slice(qkv, 2, 3, 4), {.causal = true}));
  // Heads before time, a size that is not contiguous, and one tensor as all three operands.
  const Tensor x = permute(e.input({1, 2, 6, 21}), {0, 3, 1, 2});
  e.observe(attention(e.scope(), x, x, x));
  expectConforms(e, bf16, 128);
}

} // namespace
} // namespace ingot::test
