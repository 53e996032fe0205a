// Tensor and sequence parallelism against one rank, in the interpreter.

#include "ir/sharding.h"
#include "tests/conformance/tensor_group.h"
#include "tests/support/tolerance.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <ingot/vision.h>

namespace ingot::test {
namespace {

using Options = TensorGroup::Options;
using Counts = std::map<std::string, int>;

constexpr Work kWork = {.roundings = 16, .terms = 256};

void expectAsOnOneRank(const Graph& graph, const Observation& inputs, const Options& options,
                       int steps = 1) {
  SCOPED_TRACE(testing::Message() << options.ranks << " ranks, " << toString(options.precision)
                                  << (options.sequenceParallel ? ", by sequence" : ""));
  TensorGroup one(graph, {.precision = options.precision});
  TensorGroup several(graph, options);
  for (int i = 0; i < steps; ++i)
    expectClose(several.step(inputs), one.step(inputs), tolerance(options.precision, kWork));
}

void expectAsOnOneRank(Experiment& e, const Options& options) {
  expectAsOnOneRank(e.graph(), e.inputs(), options);
}

std::vector<ir::Collective> collectivesOf(const TensorGroup& group, llvm::StringRef entry) {
  const auto ops = ir::Symbols(group.module()).entry(entry).getOps<ir::Collective>();
  return {ops.begin(), ops.end()};
}

/// The collectives of a micro-batch that involve at least `elements`, by direction and kind.
Counts countCollectives(const TensorGroup& group, int64_t elements = 1) {
  Counts counts;
  for (ir::Collective op : collectivesOf(group, "$train/accumulate"))
    if (std::max(ir::countOf(op->getOperand(0)), ir::countOf(op->getResult(0))) >= elements)
      ++counts[(op->hasAttr(ir::kBackward) ? "backward " : "forward ") +
               op->getName().stripDialect().str()];
  return counts;
}

ir::Dims localShape(const TensorGroup& group, llvm::StringRef state) {
  const mlir::Type type = ir::Symbols(group.module()).state(state).getType();
  return ir::Dims(mlir::cast<mlir::ShapedType>(type).getShape());
}

/// A GPT whose vocabulary no number of ranks divides.
struct SmallGpt {
  explicit SmallGpt(int64_t seq, const Optimizer& optimizer = SGD{.rate = 0.5, .clip = 1}) {
    const models::GptConfig config = {
        .layers = 2, .heads = 4, .width = 16, .vocab = 13, .seq = seq, .batch = 2, .dropout = 0.2};
    const Tensor logits = models::gpt(graph.root(), graph.input("ids", i32, {2, seq}), config);
    graph.output("logits", logits);
    graph.minimize(crossEntropy(logits, graph.input("labels", i32, {2, seq})), optimizer);
    for (int64_t i = 0; i < 2 * seq; ++i) {
      inputs["ids"].push_back(static_cast<float>(i * 5 % 13));
      inputs["labels"].push_back(i == 1 ? -100 : static_cast<float>((i * 7 + 5) % 13));
    }
  }

  Graph graph;
  Observation inputs;
};

TEST(TensorParallel, ConvolutionsMaySplitTheirWeightsAlongAnyAxis) {
  for (const int axis : {0, 2, 3}) {
    Experiment e;
    const auto weight = [&](const Shape& shape) {
      return parallelize(e.parameter(shape), {.axis = axis});
    };
    Tensor x = e.input({1, 4, 4, 2});
    x = convolution(x, weight({2, 3, 2, 4}), {}, {.padding = 1});
    x = maxPool(nn::batchNorm(e.scope(), x));
    e.observe(transposedConvolution(x, weight({4, 3, 2, 4}), {}, {.stride = 2, .groups = 2}));
    expectAsOnOneRank(e, {.ranks = 2, .sequenceParallel = axis == 2});
  }
}

TEST(TensorParallel, AGptTrainsAsOnOneRank) {
  const SmallGpt gpt(8, SGD{.rate = 0.5, .momentum = 0.9, .weightDecay = 0.1, .clip = 1});
  expectAsOnOneRank(gpt.graph, gpt.inputs, {.ranks = 2}, 2);
  expectAsOnOneRank(gpt.graph, gpt.inputs, {.ranks = 4, .sequenceParallel = true}, 2);
  expectAsOnOneRank(gpt.graph, gpt.inputs, {4, false, f16});
  expectAsOnOneRank(gpt.graph, gpt.inputs, {2, true, bf16});
}

TEST(TensorParallel, ASequenceThatDoesNotDivideIsPadded) {
  const SmallGpt gpt(5);
  expectAsOnOneRank(gpt.graph, gpt.inputs, {.ranks = 4, .sequenceParallel = true});
}

TEST(TensorParallel, ARankMakesAndUpdatesOnlyItsOwnParts) {
  const SmallGpt gpt(8, AdamW{});
  const TensorGroup group(gpt.graph, {.ranks = 4});
  EXPECT_EQ(localShape(group, "tokens/weight"), (ir::Dims{4, 16}));
  EXPECT_EQ(localShape(group, "$train/gradient/block/0/attn/qkv/bias"), ir::Dims{12});
  EXPECT_EQ(localShape(group, "$train/optimizer/block/1/mlp/down/weight/$moment2"),
            (ir::Dims{16, 16}));
  EXPECT_TRUE(collectivesOf(group, "$initialize").empty());
  for (ir::RandomOp random :
       ir::Symbols(group.module()).entry(ir::Phase::initialize).getOps<ir::RandomOp>())
    EXPECT_LE(ir::countOf(random), 16 * 16);
  for (ir::Collective norm : collectivesOf(group, "$train/apply"))
    EXPECT_EQ(ir::countOf(norm->getResult(0)), 1);
}

/// Three pairs of a column- and a row-parallel layer, on [2, 8, 16].
void addThreePairs(Experiment& e) {
  Tensor x = stopGradient(e.input({2, 8, 16}));
  auto add = [&](const std::function<Tensor(const Scope&, const Tensor&)>& layer) {
    const Tensor branch = layer(e.scope(), nn::layerNorm(e.scope(), x));
    x += nn::dropout(e.scope(), branch, 0.25);
  };
  add([](const Scope& s, const Tensor& h) {
    return nn::selfAttention(
        s, h, {.heads = 4, .kvHeads = 2, .causal = true, .rotary = true, .dropout = 0.25});
  });
  add([](const Scope& s, const Tensor& h) { return nn::mlp(s, h, 24); });
  add([](const Scope& s, const Tensor& h) { return nn::swiGlu(s, h, 12); });
  e.observe(mean(square(x), keep(-1)));
}

TEST(TensorParallel, APairOfLinearsCostsOneAllReduceEachWay) {
  Experiment e;
  addThreePairs(e);
  for (DType precision : {f32, bf16}) {
    EXPECT_EQ(countCollectives(TensorGroup(e.graph(), {2, false, precision})),
              (Counts{{"forward all_reduce", 3}, {"backward all_reduce", 3}}));
    expectAsOnOneRank(e, {2, false, precision});
  }
}

TEST(SequenceParallel, APairGathersAndScattersAndKeepsOnlyPartsForTheBackwardPass) {
  constexpr int64_t kActivation = int64_t{2} * 8 * 16;
  Experiment e;
  addThreePairs(e);
  const TensorGroup group(e.graph(), {2, true, bf16});
  // Backwards, a pair gathers its output's gradient and its input. The first input is whole.
  EXPECT_EQ(countCollectives(group, kActivation), (Counts{{"forward all_gather", 2},
                                                          {"forward reduce_scatter", 3},
                                                          {"backward all_gather", 5},
                                                          {"backward reduce_scatter", 3}}));
  for (ir::Collective op : collectivesOf(group, "$train/accumulate")) {
    const mlir::Value result = op->getResult(0);
    if (!mlir::isa<ir::AllGatherOp>(op))
      EXPECT_TRUE(ir::elementOf(result).isF32());
    else if (ir::countOf(result) == kActivation)
      EXPECT_TRUE(ir::elementOf(result).isBF16());
  }
  for (ir::RandomOp mask :
       ir::Symbols(group.module()).entry("$train/accumulate").getOps<ir::RandomOp>())
    EXPECT_EQ(ir::countOf(mask), kActivation / 2);
  expectAsOnOneRank(e, {2, true, f32});
  expectAsOnOneRank(e, {2, true, bf16});
}

TEST(TensorParallel, AUsersOwnLayerFollowsFromTwoHints) {
  Experiment e;
  const Tensor x = e.input({3, 4, 6});
  const Tensor in = parallelize(e.parameter({6, 16}), {.axis = 1, .segments = {8, 8}});
  const Tensor out = parallelize(e.parameter({8, 6}));
  const std::vector<Tensor> halves = split(matmul(x, in), 2, {8, 8});
  e.observe(matmul(tanh(halves[0]) * sin(halves[1]), out));
  EXPECT_EQ(countCollectives(TensorGroup(e.graph(), {.ranks = 4})),
            (Counts{{"forward all_reduce", 1}, {"backward all_reduce", 1}}));
  expectAsOnOneRank(e, {.ranks = 4});
}

TEST(TensorParallel, CrossAttentionTakesABiasAndAMask) {
  Experiment e;
  const Tensor x = e.input({2, 4, 8});
  const Tensor context = e.input({2, 6, 5});
  const Tensor mask = e.integers({2, 1, 4, 6}, 3) > 0;
  const Tensor bias = e.parameter({4, 4, 6});
  e.observe(nn::crossAttention(e.scope(), x, context,
                               {.heads = 4, .mask = mask, .bias = bias, .dropout = 0.3}));
  expectAsOnOneRank(e, {.ranks = 2});
  expectAsOnOneRank(e, {.ranks = 4, .sequenceParallel = true});
}

TEST(TensorParallel, ATransformerLayerSplitsInEveryLayoutAndUnderRecompute) {
  for (nn::QkvLayout layout :
       {nn::QkvLayout::fused, nn::QkvLayout::interleaved, nn::QkvLayout::split}) {
    Experiment e;
    const Tensor x = e.input({2, 4, 8});
    const Tensor context = e.input({2, 2, 3});
    auto layer = [&] {
      return nn::transformerLayer(
          e.scope(), x,
          {.heads = 2, .initStd = 0.3, .qkv = layout, .context = context, .dropPath = 0.3});
    };
    e.observe(layout == nn::QkvLayout::fused ? recompute(layer) : layer());
    EXPECT_EQ(countCollectives(TensorGroup(e.graph(), {.ranks = 2})).size(), 2U);
    expectAsOnOneRank(e, {.ranks = 2, .sequenceParallel = true});
  }
}

TEST(TensorParallel, AnOptimizerMayMixARowAndAnAverageIsSplitToo) {
  Graph g;
  const Tensor weight =
      parallelize(g.root().parameter("weight", {5, 3}, init::normal(1)), {.padded = true});
  const Tensor gain = parallelize(g.root().parameter("gain", {5}, init::ones()), {.padded = true});
  const Tensor average = g.root().state("average", weight);
  const Optimizer orthogonal = {.rule = [](Update& update) {
    const Tensor unit = update.gradient / sqrt(sum(square(update.gradient)));
    return update.weight -
           0.1 * (unit.rank() == 2 ? matmul(matmul(unit, transpose(unit)), unit) : exp(unit));
  }};
  const Tensor y = nn::linear(g.input("x", f32, {2, 3}), weight) * gain;
  const Step step = g.minimize(sum(tanh(y)), orthogonal);
  step.assign(average, 0.9 * average + 0.1 * step.updated(weight));
  EXPECT_EQ(localShape(TensorGroup(g, {.ranks = 2}), "average"), (ir::Dims{3, 3}));
  expectAsOnOneRank(g, {{"x", {0.1, -0.5, 0.3, 0.7, 0.2, -0.4}}}, {.ranks = 2}, 2);
}

class RandomHints : public testing::TestWithParam<int> {};

TEST_P(RandomHints, ChangeNoResult) {
  const int seed = GetParam();
  const DType precision = std::array{f32, f32, f32, bf16, f16}.at(seed % 5);
  Experiment e(seed);
  growHintedGraph(e, precision != f32);
  expectAsOnOneRank(e, {2 + (seed % 3), seed % 2 == 1, precision});
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomHints, testing::Range(0, 24));
INSTANTIATE_TEST_SUITE_P(LongSeeds, RandomHints, testing::Range(24, 300));

std::string refusalOf(const std::function<Tensor(const Scope&, const Tensor&)>& layer) {
  try {
    Graph g;
    g.minimize(sum(layer(g.root() / "layer", g.input("x", f32, {1, 4, 12}))), SGD{});
    compile(g, {.sharding = {.ranks = 2, .tensorParallel = 2}});
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

#define EXPECT_REFUSED(expression, message)                                                        \
  EXPECT_THAT(refusalOf([&](const Scope& s, const Tensor& x) { return expression; }),              \
              testing::ContainsRegex("tensor_parallel_test.cpp:[0-9]+: error: " message))

TEST(TensorParallel, WhatDoesNotDivideIsRefusedAtTheUsersLine) {
  EXPECT_REFUSED(nn::selfAttention(s, x, {.heads = 3}),
                 ".* 2 does not divide the 3 heads of 'layer/");
  EXPECT_REFUSED(nn::selfAttention(s, x, {.heads = 4, .kvHeads = 1}),
                 ".* the 1 head of 'layer/qkv");
  EXPECT_REFUSED(nn::mlp(s, x, 7), ".* does not divide the width of 7 of 'layer/");
  EXPECT_REFUSED(nn::linear(s, x, 8), "a tensor parallelism of 2 has no parameter to split");
}

TEST(TensorParallel, AHintThatMakesNoSenseIsRefused) {
  auto hinted = [](const Scope& s, const Tensor& x, const TensorSplit& split) {
    return x * parallelize(parallelize(s.parameter("gain", {12}, init::ones())), split);
  };
  EXPECT_REFUSED(nn::linear(s, parallelize(x), 2), "only a parameter can be split");
  EXPECT_REFUSED(hinted(s, x, {.axis = 1}), ".*axis 1");
  EXPECT_REFUSED(hinted(s, x, {.segments = {4, 4}}), "the segments .* add up to the 12");
  EXPECT_REFUSED(hinted(s, x, {.segments = {16, -4}}), "the segments .* must be positive");
  EXPECT_REFUSED(hinted(s, x, {.headSize = 5}), "a length of 12 is no whole number of heads");
  EXPECT_REFUSED(hinted(s, x, {.headSize = 4, .padded = true}), "heads cannot be padded");
  EXPECT_REFUSED(hinted(s, x, {.segments = {6, 6}}), "'layer/gain' is already split in another");
}

} // namespace
} // namespace ingot::test
