// Runs modules with their experts spread beside the plain one, in the interpreter.

#include "frontend/driver/sharding.h"
#include "frontend/graph/to_module.h"
#include "ir/interpreter/interpreter.h"
#include "passes/pipeline.h"
#include "tests/support/expectations.h"

#include <ingot/functional.h>
#include <ingot/ingot.h>
#include <ingot/models/zoo.h>
#include <ingot/vision.h>

namespace ingot::passes {
namespace {

constexpr int kMicroBatches = 4;
constexpr int kSteps = 2;
constexpr int kVocabulary = 7;
constexpr int kTime = 6;
constexpr int kWidth = 4;

using Body = std::function<Tensor(const Scope&, const Tensor&)>;

/// `body` between an embedding and a head.
Graph modelWith(const Body& body) {
  Graph g;
  const Tensor x = nn::embedding(g.root() / "tokens", g.input("ids", i32, {1, kTime}), kVocabulary,
                                 kWidth, {.initStd = 1});
  const Tensor logits = nn::linear(g.root() / "head", body(g.root(), x), kVocabulary);
  g.minimize(crossEntropy(logits, g.input("labels", i32, {1, kTime})),
             SGD{.rate = 0.5, .momentum = 0.5, .weightDecay = 0.1, .clip = 1});
  return g;
}

Tensor mlpWithDropout(const Scope& s, const Tensor& x) {
  return nn::dropout(s / "dropout", nn::mlp(s, x, 2 * kWidth), 0.25);
}

Tensor transformerBlock(const Scope& s, const Tensor& input) {
  const Tensor x = input + nn::selfAttention(s / "attn", input, {.heads = 2, .causal = true});
  return x + recompute([&] {
           const nn::MoeResult mixed =
               nn::moe(s / "moe", nn::rmsNorm(s / "norm", x), mlpWithDropout,
                       {.experts = 4, .topK = 2, .minCapacity = 2, .noise = nn::GateNoise::jitter});
           return mixed.output * (1 + mixed.balancingLoss);
         });
}

ir::NamedArrays microBatch(int64_t number) {
  ir::NamedArrays inputs = {{"ids", ir::Array({1, kTime})}, {"labels", ir::Array({1, kTime})}};
  for (int64_t i = 0; i < kTime; ++i) {
    inputs["ids"].elements[i] = static_cast<double>((number * 3 + i * i) % kVocabulary);
    inputs["labels"].elements[i] = static_cast<double>((number + i) % kVocabulary);
  }
  return inputs;
}

/// `observer` sees each stage.
mlir::OwningOpRef<mlir::ModuleOp> compiled(const Graph& graph, const Sharding& sharding,
                                           DType precision, const Observer& observer = {}) {
  detail::GraphRecord& record = *detail::Access::record(graph);
  mlir::OwningOpRef<mlir::ModuleOp> module = detail::exportModule(record);
  ir::kOptions.set(
      *module, ir::kOptions.of(*module).withPrecision(ir::elementType(record.context, precision)));
  detail::storeSharding(*module, sharding);
  if (mlir::failed(runPipeline(*module, observer)))
    throw std::runtime_error("the pipeline failed");
  return module;
}

/// What all ranks must agree on after each step, and last an evaluation.
test::Values train(const Graph& graph, const Sharding& sharding, DType precision = f32) {
  const auto module = compiled(graph, sharding, precision);
  const ir::Symbols symbols(*module);
  const ir::RankGroup data = ir::meshOf(*module).group(ir::kDataAxes);
  std::vector ranks(sharding.ranks, ir::Interpreter(*module));
  auto run = [&](ir::Function entry, int64_t step, int64_t round) {
    std::vector<ir::NamedArrays> inputs;
    for (auto [number, rank] : llvm::enumerate(ranks)) {
      const int64_t own =
          round < 0 ? 0 : round * data.size + data.positionOf(static_cast<int64_t>(number));
      rank.state.at(ir::kRandomStream.str()).elements = {1, 0, static_cast<double>(step),
                                                         static_cast<double>(own)};
      rank.state.at(ir::kMicroBatch.str()).elements = {static_cast<double>(round)};
      rank.state.at(ir::kMicroBatches.str()).elements = {kMicroBatches};
      inputs.push_back(microBatch(step * kMicroBatches + own));
    }
    return ir::Interpreter::runTogether(ranks, entry, inputs).back();
  };

  run(symbols.entry(ir::Phase::initialize), 0, -1);
  test::Values seen;
  for (int step = 0; step < kSteps; ++step) {
    for (const ir::Phase phase : {ir::Phase::count, ir::Phase::accumulate})
      for (int64_t round = 0; round < kMicroBatches / data.size; ++round)
        run(symbols.entry("train", phase), step, round);
    run(symbols.entry("train", ir::Phase::apply), step, -1);
    for (const char* name :
         {"$train/report/loss", "$train/report/grad_norm", "moe/gate/weight", "watched"}) {
      if (!symbols.state(name))
        continue;
      EXPECT_EQ(ranks.front().state.at(name).elements, ranks.back().state.at(name).elements);
      llvm::append_range(seen, ranks.front().state.at(name).elements);
    }
  }
  llvm::append_range(seen, run(symbols.entry("train", ir::Phase::evaluate), 0, -1)[0].elements);
  return seen;
}

void expectAsOnOneRank(const Graph& graph, std::initializer_list<Sharding> layouts,
                       DType precision = f32) {
  const test::Values alone = train(graph, {}, precision);
  for (const Sharding& layout : layouts)
    EXPECT_TRUE(test::near(train(graph, layout, precision), alone,
                           test::tolerance(precision, {.roundings = 4, .terms = 16})))
        << layout.ranks << " ranks, ZeRO " << layout.zero << ", tensor " << layout.tensorParallel
        << ", experts " << layout.expertParallel;
}

TEST(ExpertParallel, TrainsAsOneRankDoes) {
  const Graph graph = modelWith(transformerBlock);
  expectAsOnOneRank(graph, {{.ranks = 4, .expertParallel = 4},
                            {.ranks = 4, .zero = 2, .expertParallel = 2},
                            {.ranks = 4, .expertParallel = 2, .reduction = Reduction::native}});
  expectAsOnOneRank(graph, {{.ranks = 2, .zero = 3, .expertParallel = 2}}, bf16);
}

TEST(ExpertParallel, MixesWithTensorAndSequenceParallelism) {
  expectAsOnOneRank(modelWith(transformerBlock),
                    {{.ranks = 4, .zero = 1, .tensorParallel = 2, .expertParallel = 2},
                     {.ranks = 8,
                      .zero = 3,
                      .tensorParallel = 2,
                      .sequenceParallel = true,
                      .expertParallel = 2}});
}

Body droplessBlock(int64_t topK) {
  return [topK](const Scope& s, const Tensor& input) {
    const Tensor shared = s.parameter("shared", {kWidth, kWidth}, init::normal(0.5));
    const Tensor context = mean(input, {0, 1});
    const Expert expert = [&](const Scope& own, const Tensor& x) {
      const Tensor gain = exp(own.parameter("gain", {kWidth}, init::normal(0.5)));
      return matmul(nn::rmsNorm(own / "norm", mlpWithDropout(own, x) + context), shared) * gain;
    };
    const nn::MoeResult mixed = recompute([&] {
      return nn::moe(s / "moe", input, expert, {.experts = 4, .topK = topK, .dropless = true});
    });
    return input + mixed.output * (1 + mixed.balancingLoss);
  };
}

TEST(ExpertParallel, ExpertsThatDropNoTokenTrainAsOnOneRank) {
  // A rank has fewer experts than a token chooses, as many, and more.
  expectAsOnOneRank(modelWith(droplessBlock(2)), {{.ranks = 4, .expertParallel = 4},
                                                  {.ranks = 4, .zero = 2, .expertParallel = 2}});
  expectAsOnOneRank(modelWith(droplessBlock(1)), {{.ranks = 2, .zero = 3, .expertParallel = 2}},
                    bf16);
}

TEST(ExpertParallel, ExpertsThatDropNoTokenMixWithTensorParallelism) {
  expectAsOnOneRank(
      modelWith(droplessBlock(3)),
      {{.ranks = 2, .tensorParallel = 2},
       {.ranks = 4, .tensorParallel = 2, .sequenceParallel = true, .expertParallel = 2}});
}

TEST(ExpertParallel, RowsTravelInABufferForTheMostUnevenLoad) {
  Graph g;
  const Expert expert = [](const Scope& s, const Tensor& x) { return nn::mlp(s, x, 32); };
  const Tensor x = nn::linear(g.root() / "in", g.input("x", f32, {10, 4}), 16);
  const nn::MoeOptions options = {.experts = 8, .topK = 3, .dropless = true};
  g.minimize(sum(square(nn::moe(g.root(), x, expert, options).output)), SGD{});
  std::vector<int64_t> sent;
  int64_t flops = 0;
  const auto observe = [&](llvm::StringRef pass, mlir::ModuleOp module) {
    if (pass != "sort-rows")
      return;
    for (mlir::Operation& op : ir::Symbols(module).entry("train", ir::Phase::accumulate).front()) {
      if (mlir::isa<ir::Collective>(op))
        sent.push_back(ir::bytesOf(op.getResult(0)));
      if (mlir::isa<ir::GroupedMatmulOp, ir::GroupedOuterOp>(op))
        flops += ir::costOf(&op).flops;
    }
  };
  compiled(g, {.ranks = 4, .expertParallel = 4}, bf16, observe);
  // Each of 4 ranks may get 2 rows of each token: their experts, and then 16 elements in 16 bits.
  constexpr int64_t kRows = int64_t{4} * 2 * 10;
  EXPECT_EQ(sent, (std::vector{kRows * 4, kRows * 32, kRows * 32, kRows * 32, kRows * 32}));
  EXPECT_EQ(flops, 6 * 30 * 2 * 16 * 32) << "the rows that stay empty do not count";
}

TEST(ExpertParallel, AnExpertMayConvolveAndPool) {
  const auto body = [](const Scope& root, const Tensor& input) {
    const Expert expert = [](const Scope& s, const Tensor& x) {
      const Tensor line = reshape(mlpWithDropout(s, x), {2, -1, 1});
      const Tensor wide = nn::conv(s / "conv", line, 2, {.kernel = 4, .stride = 2, .padding = 1});
      return reshape(upsample(maxPool(wide), 2), x.shape());
    };
    return input + nn::moe(root / "moe", input, expert, {.experts = 2}).output;
  };
  expectAsOnOneRank(modelWith(body), {{.ranks = 2, .expertParallel = 2}});
}

TEST(ExpertParallel, AnExpertMayBeAnyFunction) {
  const auto body = [](const Scope& root, const Tensor& input) {
    const Tensor shared = root.parameter("shared", {kWidth, kWidth}, init::normal(1));
    const Tensor context = mean(input, {0, 1});
    const Expert expert = [&](const Scope& s, const Tensor& x) {
      const Tensor gain = 1 + s.parameter("gain", {kWidth}, [](const Scope& own, const Shape&) {
        return cast(own.iota(kWidth), f32) * uniform(own, {});
      });
      const Tensor h = cumsum(flip(matmul(x, shared) * gain, -1)) + sort(x).values + context;
      const Tensor best = reshape(topK(s, h, 1).indices, {-1});
      const Tensor heads =
          reshape(h + nn::embedding(s / "table", best, kWidth, kWidth), {-1, 2, 1, kWidth / 2});
      return softmax(reshape(attention(s, heads, heads, heads), x.shape()));
    };
    const Tensor first = nn::moe(root / "first", input, expert, {.experts = 4}).output;
    return first + nn::moe(root / "second", first, mlpWithDropout, {.experts = 2}).output;
  };
  expectAsOnOneRank(modelWith(body), {{.ranks = 2, .expertParallel = 2}});
}

TEST(ExpertParallel, TensorParallelismMayTakeAPartOfAnExpertsInput) {
  const auto body = [](const Scope& root, const Tensor& input) {
    const Expert expert = [](const Scope& s, const Tensor& x) {
      return x * nn::linear(s / "rows", x, kWidth, {.initStd = 1, .split = TensorSplit{.axis = 1}});
    };
    return input + nn::moe(root / "moe", input, expert, {.experts = 2}).output;
  };
  expectAsOnOneRank(modelWith(body), {{.ranks = 4, .tensorParallel = 2, .expertParallel = 2}});
}

TEST(ExpertParallel, TensorParallelismMaySplitAnExpertsEmbedding) {
  const auto body = [](const Scope& root, const Tensor& input) {
    const Expert expert = [](const Scope& s, const Tensor& x) {
      const Tensor best = reshape(topK(s, x, 1).indices, {-1});
      return x * nn::embedding(s / "table", best, kWidth, kWidth, {.initStd = 1});
    };
    return input + nn::moe(root / "moe", input, expert, {.experts = 2}).output;
  };
  expectAsOnOneRank(modelWith(body), {{.ranks = 4, .tensorParallel = 2, .expertParallel = 2}});
}

TEST(ExpertParallel, TheStackedParametersMayBeUsedOutside) {
  Graph g;
  const Tensor x = nn::embedding(g.root() / "tokens", g.input("ids", i32, {1, kTime}), kVocabulary,
                                 kWidth, {.initStd = 1});
  const Tensor y = nn::moe(g.root(), x, mlpWithDropout, {.experts = 4}).output;
  const Tensor weight = g.parameter("experts/up/weight");
  const Tensor penalty = 0.1 * square(sum(weight * mean(x)));
  const Tensor labels = minimum(g.input("labels", i32, {1, kTime}), kWidth - 1);
  const Step step = g.minimize(crossEntropy(y, labels) + penalty, SGD{.rate = 0.5, .clip = 1});
  const Tensor average = g.root().state("watched", weight);
  step.assign(average, 0.5 * (average + step.updated(weight)));
  expectAsOnOneRank(g, {{.ranks = 2, .expertParallel = 2}});
}

TEST(ExpertParallel, OnlyTokensTravelAndEachRankHoldsItsShare) {
  models::LlamaConfig config = models::llamaPreset("moe-tiny");
  config.layers = 1;
  Graph g;
  const Tensor ids = g.input("ids", i32, {1, 16});
  g.minimize(crossEntropy(models::llama(g.root(), ids, config).logits, ids), AdamW{});
  int exchanges = 0;
  const auto observe = [&](llvm::StringRef pass, mlir::ModuleOp module) {
    if (pass != "expert-parallel")
      return;
    const ir::Function accumulate = ir::Symbols(module).entry("train", ir::Phase::accumulate);
    module.walk([&](ir::Collective op) {
      EXPECT_TRUE(mlir::isa<ir::AllToAllOp>(*op));
      // [8 experts, a capacity of 6, 128] in 16 bits
      EXPECT_EQ(ir::bytesOf(op->getResult(0)), 8 * 6 * 128 * 2);
      exchanges += op->getParentOp() == accumulate ? 1 : 0;
    });
    module.walk([](mlir::Operation* op) {
      for (const mlir::Value result : op->getResults())
        EXPECT_LT(ir::countOf(result), 8 * 128 * 128) << op->getName().getStringRef().str();
    });
  };
  const auto module = compiled(g, {.ranks = 4, .zero = 3, .expertParallel = 4}, bf16, observe);
  EXPECT_EQ(exchanges, 4);
  int states = 0;
  for (ir::StateOp state : module.get().getOps<ir::StateOp>()) {
    if (!state.getSymName().contains("experts/up/weight"))
      continue;
    EXPECT_EQ(mlir::cast<mlir::ShapedType>(state.getType()).getNumElements(), 2 * 128 * 128);
    ++states;
  }
  EXPECT_EQ(states, 5) << "the weight, its 16-bit copy, its gradient and two moments";
}

TEST(ExpertParallel, UnderZero3ARankHoldsItsEvenShareOfAMixturesState) {
  constexpr int kRanks = 8;
  for (const char* preset : {"mixtral-tiny", "moe-tiny"}) {
    models::ZooModel model(preset);
    model.set("layers", "1");
    Graph g;
    g.minimize(model.declare(g).loss, AdamW{});
    const auto stateBytes = [&](const Sharding& sharding) {
      return static_cast<double>(ir::kStateBytes.of(*compiled(g, sharding, f32)).getInt());
    };
    const double share = stateBytes({}) / kRanks;
    for (const int experts : {1, 2, kRanks})
      EXPECT_LE(stateBytes({.ranks = kRanks, .zero = 3, .expertParallel = experts}), 1.1 * share)
          << preset << " with an expert parallelism of " << experts;
  }
}

TEST(ExpertParallel, WhatCannotBeSpreadIsRefused) {
  const auto errorWith = [](const Body& body, int ranks) {
    return test::errorOf(
        [&] { compile(modelWith(body), {.sharding = {.ranks = ranks, .expertParallel = ranks}}); });
  };
  EXPECT_TRUE(test::mentions(errorWith(mlpWithDropout, 2), {"needs a model with experts"}));
  EXPECT_TRUE(test::mentions(errorWith(transformerBlock, 3),
                             {"expert_parallel_test.cpp", "of 3 does not divide the 4 experts"}));
  const Expert attends = [](const Scope& s, const Tensor& x) {
    return reshape(nn::selfAttention(s, reshape(x, {1, -1, kWidth}), {.dropout = 0.5}), x.shape());
  };
  EXPECT_TRUE(test::mentions(
      errorWith([&](const Scope& s, const Tensor& x) { return nn::moe(s, x, attends).output; }, 2),
      {"attention dropout"}));
}

} // namespace
} // namespace ingot::passes
