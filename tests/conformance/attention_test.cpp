#include "tests/conformance/oracle.h"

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
