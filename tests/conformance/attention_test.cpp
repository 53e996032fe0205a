#include "tests/conformance/oracle.h"
#include "tests/support/device.h"
#include "tests/support/expectations.h"

#include <gtest/gtest.h>

namespace ingot::test {
namespace {

struct Case {
  const char* name;
  DType precision = f32;
  int64_t batch = 1, queries = 70, keys = 70, heads = 2, groups = 2, size = 8, valueSize = 8;
  bool causal = false, mask = false, bias = false, packed = false;
  double dropout = 0;
};

std::ostream& operator<<(std::ostream& stream, const Case& c) { return stream << c.name; }

Tensor attend(Experiment& e, const Case& c) {
  const Tensor q = e.input({c.batch, c.queries, c.heads, c.size});
  const Tensor k = e.input({c.batch, c.keys, c.groups, c.size});
  const Tensor v = e.input({c.batch, c.keys, c.groups, c.valueSize});
  AttentionOptions options = {.scale = 0.7, .causal = c.causal, .dropout = c.dropout};
  if (c.mask) { // Some queries see no key at all.
    const Tensor seesAny = e.integers({c.queries, 1}, 5) > 0;
    options.mask = seesAny & (e.integers({c.batch, 1, c.queries, c.keys}, 3) > 0);
  }
  if (c.bias)
    options.bias = e.parameter({c.heads, c.queries, c.keys});
  if (c.packed)
    options.documents = e.integers({c.batch, c.queries}, 3);
  return attention(e.scope(), q, k, v, options);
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
