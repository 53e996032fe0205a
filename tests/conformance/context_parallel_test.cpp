// Context parallelism against one rank, in the interpreter.

#include "ir/sharding.h"
#include "tests/conformance/random_graph.h"
#include "tests/conformance/small_zoo.h"
#include "tests/conformance/tensor_group.h"

#include <gmock/gmock.h>

namespace ingot::test {
namespace {

using Counts = std::map<std::string, int>;

constexpr Work kWork = {.roundings = 16, .terms = 256};

/// `others` with the ranks that `context` adds.
Sharding inContext(int context, Sharding others = {}) {
  others.ranks *= context;
  others.contextParallel = context;
  return others;
}

const Sharding kTensor = {.ranks = 2, .tensorParallel = 2};
const Sharding kSequence = {.ranks = 2, .zero = 1, .tensorParallel = 2, .sequenceParallel = true};

void expectAsOnOneRank(Experiment& e, std::initializer_list<Sharding> layouts,
                       DType precision = f32) {
  const Observation expected = TensorGroup(e.graph(), {}, precision).step(e.inputs());
  for (const Sharding& layout : layouts) {
    SCOPED_TRACE(testing::Message()
                 << layout.ranks << " ranks, context " << layout.contextParallel << ", tensor "
                 << layout.tensorParallel << ", experts " << layout.expertParallel << ", ZeRO "
                 << layout.zero << ", " << toString(precision));
    expectClose(TensorGroup(e.graph(), layout, precision).step(e.inputs()), expected,
                tolerance(precision == fp8 ? bf16 : precision, kWork));
  }
}

/// A micro-batch's collectives over `context` with at least `elements`, by direction and kind.
Counts countCollectives(const TensorGroup& group, int64_t elements) {
  Counts counts;
  const ir::RankGroup context = ir::meshOf(group.module()).group(ir::MeshAxes::context);
  for (ir::Collective op :
       ir::Symbols(group.module()).entry("$train/accumulate").getOps<ir::Collective>())
    if (op.group().stride == context.stride && ir::countOf(op->getResult(0)) >= elements)
      ++counts[(op->hasAttr(ir::kBackward) ? "backward " : "forward ") +
               op->getName().stripDialect().str()];
  return counts;
}

TEST(ContextParallel, AGptTrainsAsOnOneRank) {
  Experiment e(divisibleModel("gpt-tiny", 1));
  expectAsOnOneRank(e, {inContext(4), inContext(2, {.ranks = 2, .zero = 3}),
                        inContext(2, {.reduction = Reduction::native}), inContext(2, kTensor)});
  expectAsOnOneRank(e, {inContext(2, kSequence)}, bf16);
  expectAsOnOneRank(e, {inContext(2, {.zero = 2})}, f16);
}

TEST(ContextParallel, KeyHeadsAreRepeatedForPackedDocumentsInAWindow) {
  models::ZooModel model = divisibleModel("mistral-tiny", 1);
  model.packsDocuments = true;
  Experiment e(model);
  Observation inputs = e.inputs();
  inputs.at("documents") = {0, 0, 0, 1, 1, 1, 1, 2, 0, 0, 0, 0, 0, 0, 1, 1};
  const Observation expected = TensorGroup(e.graph(), {}, f32).step(inputs);
  for (const Sharding& layout : {inContext(2), inContext(4), inContext(2, kSequence)})
    expectClose(TensorGroup(e.graph(), layout, f32).step(inputs), expected, tolerance(f32, kWork));
}

TEST(ContextParallel, T5AttendsAcrossSequencesWithMasksAndBiases) {
  Experiment e(divisibleModel("t5-tiny", 1));
  expectAsOnOneRank(e, {inContext(4), inContext(2, kTensor)});
}

TEST(ContextParallel, MixturesTrainAsOnOneRank) {
  for (const char* preset : {"moe-tiny", "mixtral-tiny"}) {
    SCOPED_TRACE(preset);
    Experiment e(divisibleModel(preset, 1));
    expectAsOnOneRank(e,
                      {inContext(4), inContext(2, {.ranks = 2, .zero = 3, .expertParallel = 2})});
  }
}

TEST(ContextParallel, AllRanksScaleATensorAlikeInFp8) {
  models::ZooModel model = divisibleModel("llama-tiny", 1);
  model.set("hidden", "32");
  Experiment e(model);
  expectAsOnOneRank(e, {inContext(2)}, fp8);
}

TEST(ContextParallel, AttentionThatNoHintSplitsDropsWhatItWouldOnOneRank) {
  Experiment e;
  const Tensor x = e.input({2, 4, 4, 2});
  e.observe(attention(e.scope(), x, x, x, {.dropout = 0.5}) * sum(parallelize(e.parameter({2}))));
  expectAsOnOneRank(e, {inContext(2, kTensor)});
}

TEST(ContextParallel, ALayerMayLookAlongTheSequence) {
  Experiment e;
  const Tensor x = nn::selfAttention(e.scope(), e.input({2, 4, 4}), {.heads = 2, .initStd = 0.5});
  const Tensor gain = e.parameter({4});
  const auto step = [&](const Tensor& h, const Tensor& row) {
    const Tensor line = reshape(h * gain + row, {1, 2, 2, 2});
    return std::pair(reshape(attention(e.scope(), line, line, line), h.shape()), h);
  };
  e.observe(scan(e.input({2, 4}), transpose(x, 0, 1), step).second);
  e.observe(nn::batchNorm(e.scope(), nn::conv(e.scope(), x * gain, 2, {.padding = 1})));
  e.observe(slice(x, 1, 0, 1) * sum(square(gain)));
  expectAsOnOneRank(e, {inContext(2, {.zero = 3})});
}

TEST(ContextParallel, OnlyAttentionsOperandsAndResultsTravel) {
  for (const char* preset : {"gpt-tiny", "llama-tiny", "mixtral-tiny"}) {
    models::ZooModel model = divisibleModel(preset);
    model.packsDocuments = true;
    if (model.settings().contains("kv_heads"))
      model.set("kv_heads", "4");
    Graph g;
    g.minimize(model.declare(g).loss, AdamW{});
    // A layer swaps q, k, v and the result; and then their gradients and a number for each query.
    for (const Sharding& layout : {inContext(2), inContext(2, kSequence)})
      EXPECT_EQ(countCollectives(TensorGroup(g, layout, bf16), 16),
                (Counts{{"forward all_to_all", 8}, {"backward all_to_all", 10}}))
          << preset << " on " << layout.ranks;
  }
}

TEST(ContextParallel, ARanksActivationsFallWithTheDegree) {
  for (const char* preset : {"gpt-tiny", "mixtral-tiny", "moe-tiny"}) {
    models::ZooModel model = divisibleModel(preset, 4);
    model.set("seq", "4096");
    model.set("width", "32");
    model.packsDocuments = true;
    Graph g;
    g.minimize(model.declare(g).loss, SGD{});
    const int64_t alone = TensorGroup(g, {}, bf16).transientBytes();
    const int64_t shared = TensorGroup(g, inContext(4), bf16).transientBytes();
    // A mixture with a capacity fills one whole buffer of tokens at a time.
    const bool hasCapacity = preset == std::string_view("moe-tiny");
    EXPECT_LE(shared, (hasCapacity ? 1.6 : 1.2) * alone / 4) << preset;
  }
}

class ZooInContext : public testing::TestWithParam<std::string_view> {};

TEST_P(ZooInContext, TrainsAsOnOneRank) {
  models::ZooModel model = divisibleModel(GetParam());
  // Phi-3 rotates three quarters of a head.
  model.set("width", GetParam() == "phi3-tiny" ? "32" : "16");
  Experiment e(model);
  expectAsOnOneRank(e, {inContext(4, {.zero = 3}), inContext(2, kSequence)});
  expectAsOnOneRank(e, {inContext(2)}, f16);
}

INSTANTIATE_TEST_SUITE_P(LongZoo, ZooInContext,
                         testing::Values("albert-tiny", "bert-tiny", "gemma2-tiny", "gemma3-tiny",
                                         "internlm-tiny", "mixtral-tiny", "moe-tiny", "phi3-tiny",
                                         "qwen3-tiny", "t5-tiny", "unet-tiny"),
                         nameOfPreset);

class AfterAttention : public testing::TestWithParam<int> {};

TEST_P(AfterAttention, AnyOpsMayFollow) {
  const int seed = GetParam();
  const DType precision = std::array{f32, f32, f32, bf16, f16}.at(seed % 5);
  const int context = 2 + (seed % 2);
  Experiment e(seed);
  const int64_t batch = 1 + e.draw(2);
  const Tensor x = e.input({batch, context * (1 + e.draw(3)), 12});
  const Tensor y = nn::selfAttention(e.scope(), x, {.heads = 2 * context, .dropout = 0.2});
  growRandomGraph(e, 16, precision != f32, seed % 7 == 0, x + y);
  expectAsOnOneRank(e, {inContext(context, seed % 3 == 0 ? kSequence : Sharding{})}, precision);
}

INSTANTIATE_TEST_SUITE_P(Seeds, AfterAttention, testing::Range(0, 6));
INSTANTIATE_TEST_SUITE_P(LongSeeds, AfterAttention, testing::Range(6, 200));

std::string refusalOf(const Shape& shape, int heads, const Sharding& sharding) {
  Graph g;
  const Tensor x = nn::mlp(g.root() / "mlp", g.input("x", f32, shape), 4);
  g.minimize(sum(heads > 0 ? nn::selfAttention(g.root() / "attn", x, {.heads = heads}) : x), SGD{});
  return errorOf([&] { compile(g, {.sharding = sharding}); });
}

TEST(ContextParallel, WhatDoesNotDivideIsRefusedAtTheUsersLine) {
  const auto says = [](const std::string& message) {
    return testing::ContainsRegex(
        "context_parallel_test.cpp:[0-9]+: error: a context parallelism of 2 " + message);
  };
  EXPECT_THAT(refusalOf({1, 5, 12}, 2, inContext(2)), says("does not divide .* sequence of 5"));
  EXPECT_THAT(refusalOf({1, 4, 12}, 3, inContext(2)), says("does not divide attention's 3 heads"));
  EXPECT_THAT(refusalOf({1, 4, 12}, 6, inContext(2, kTensor)),
              says("times a tensor parallelism of 2 does not divide attention's 6 heads"));
  EXPECT_THAT(refusalOf({1, 4, 12}, 0, inContext(2)), says("needs a model with attention"));
}

} // namespace
} // namespace ingot::test
