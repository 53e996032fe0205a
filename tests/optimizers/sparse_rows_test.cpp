#include "tests/optimizers/patterns.h"
#include "tests/support/fixture.h"
#include "tests/support/scratch_folder.h"

#include <chrono>

namespace ingot::test {
namespace {

bool isSparse(const Program& program) {
  return std::ranges::any_of(program.plan().decisions, [](const std::string& decision) {
    return decision.starts_with("Updates only the rows of table/weight");
  });
}

/// The same model twice. Without fusion a table is updated whole.
struct Twins {
  explicit Twins(const Optimizer& optimizer, const Shape& shape = {20000, 8}, DType precision = f32)
      : sparse(withWaves(recommender(optimizer, {.precision = precision}, shape), 1)),
        dense(withWaves(recommender(optimizer, {.precision = precision, .fusion = false}, shape),
                        1)) {
    EXPECT_TRUE(isSparse(sparse.program()));
    EXPECT_FALSE(isSparse(dense.program()));
  }

  StepResult step(int microBatches) {
    const Lookups lookups(sparse, microBatches);
    const StepResult own = sparse.accumulate(lookups.batches);
    const StepResult expected = dense.accumulate(lookups.batches);
    EXPECT_EQ(own.skipped, expected.skipped);
    if (!own.skipped) {
      EXPECT_EQ(own.gradNorm, expected.gradNorm);
      EXPECT_TRUE(sparse.gradient("table/weight") == dense.gradient("table/weight"));
    }
    EXPECT_TRUE(sameBits(weightsOf(sparse), weightsOf(dense)));
    return own;
  }

  void set(std::string_view name, double value) {
    sparse.setHyperparameter(name, value);
    dense.setHyperparameter(name, value);
  }

  Trainer sparse, dense;
};

constexpr SGD kClipped = {.rate = 0.5, .clip = 0.01};

TEST(SparseRows, SgdHasTheBitsOfTheDenseUpdate) {
  for (const Shape& shape : {Shape{20000, 8}, Shape{1901, 70}}) {
    Twins twins(kClipped, shape);
    for (const int microBatches : {1, 3, 1})
      EXPECT_GT(twins.step(microBatches).gradNorm, kClipped.clip);
  }
}

TEST(SparseRows, AllRowsAreVisitedWhenTheListIsFullOrTheWeightsDecay) {
  Twins twins(kClipped, {400, 330});
  twins.step(9);
  twins.step(1);
  twins.set("weight_decay", 0.1);
  twins.step(1);
  twins.set("weight_decay", 0);
  twins.step(2);
}

TEST(SparseRows, ASkippedOrBrokenStepLeavesNoTrace) {
  Twins twins(AdamW{.rate = 0.05, .clip = 0.01, .lazy = true}, {20000, 8}, f16);
  twins.set("loss_scale", 0x1p24);
  EXPECT_TRUE(twins.step(2).skipped);
  twins.set("loss_scale", 64);
  EXPECT_FALSE(twins.step(2).skipped);
  Lookups bad(twins.sparse, 3);
  twins.sparse.advance(bad.batches, 1);
  twins.sparse.abandonStep();
  bad.ids[1][5] = 20000;
  EXPECT_THROW(twins.sparse.accumulate(bad.batches), InputError);
  EXPECT_FALSE(twins.step(1).skipped);
}

TEST(SparseRows, ResumesInTheMiddleOfAStep) {
  Twins twins(AdamW{.rate = 0.05, .clip = 0.01, .lazy = true});
  twins.step(2);
  const Lookups lookups(twins.sparse, 3);
  twins.sparse.advance(lookups.batches, 2);
  const ScratchFolder folder;
  twins.sparse.save(folder.path() / "checkpoint");
  twins.sparse = Trainer(twins.sparse.program());
  twins.sparse.load(folder.path() / "checkpoint");
  twins.step(3);
  twins.step(1);
}

TEST(SparseRows, LazyAdamFollowsSparseAdam) {
  Graph g;
  const Tensor rows = nn::embedding(g.root() / "table", g.input("ids", i32, {24}), 20000, 8);
  g.minimize(mean(square(rows - 0.5)),
             AdamW{.rate = 0.05, .epsilon = 1e-4, .weightDecay = 0, .lazy = true});
  Trainer trainer = withWaves(compile(g, onTestDevice()), 1);
  EXPECT_TRUE(isSparse(trainer.program()));
  for (int step = 0; step < kSteps; ++step)
    trainer.step({{"ids", picks(step, 61, 24)}});

  const Values expected = Fixture("optimizer_reference").read("lazy/rows");
  Values change = difference(trainer.get("table/weight"), waves(0, 1, 160000));
  EXPECT_EQ(norm(std::span(change).subspan(expected.size())), 0);
  change.resize(expected.size());
  EXPECT_TRUE(near(change, difference(expected, waves(0, 1, 512)),
                   tolerance(f32, {.roundings = 1024, .terms = 4})));
}

TEST(SparseRows, OnlyARuleThatLeavesIdleRowsAloneIsSparse) {
  EXPECT_FALSE(isSparse(recommender(SGD{.momentum = 0.9})));
  EXPECT_FALSE(isSparse(recommender(SGD{.weightDecay = 0.1})));
  EXPECT_FALSE(isSparse(recommender(AdamW{.weightDecay = 0})));

  const auto adagrad = [](Update& u) {
    const Tensor old = u.state("squares");
    const Tensor squares = old + square(u.gradient);
    u.assign(old, squares);
    return u.weight - (u.rate * u.gradient / (sqrt(squares) + 1e-6));
  };
  Twins twins(
      averaged(Optimizer{.rule = adagrad, .rate = 0.1, .staysFinite = true}, {.decay = 0.5}));
  twins.step(1);
  twins.step(2);
  twins.sparse.withAveragedWeights([&] {
    twins.dense.withAveragedWeights(
        [&] { EXPECT_TRUE(sameBits(weightsOf(twins.sparse), weightsOf(twins.dense))); });
  });
}

TEST(SparseRows, NoTemporaryHasATablesSize) {
  for (const Optimizer& optimizer : {Optimizer(kClipped), Optimizer(AdamW{.lazy = true})}) {
    const Plan plan = recommender(optimizer, {.precision = bf16}, {1 << 24, 8}).plan();
    EXPECT_LT(plan.parts.temporaries + plan.parts.saved, 1 << 20);
  }
}

TEST(LongSparseRows, TheTimeOfAStepDoesNotFollowTheTable) {
  if (isOnGpu())
    GTEST_SKIP() << "the simulated GPU has no timing";
  const auto seconds = [](const Optimizer& optimizer, int64_t rows) {
    Trainer trainer(recommender(optimizer, {}, {rows, 8}), {.threads = 1});
    const Lookups lookups(trainer, 3);
    std::chrono::duration<double> best = std::chrono::hours(1);
    for (int run = 0; run < 200; ++run) {
      const auto start = std::chrono::steady_clock::now();
      trainer.accumulate(lookups.batches);
      best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
    }
    return best.count();
  };
  for (const Optimizer& optimizer : {Optimizer(kClipped), Optimizer(AdamW{.lazy = true})})
    EXPECT_LT(seconds(optimizer, 4'000'000), 3 * seconds(optimizer, 250'000));
}

TEST(LongSparseRows, EveryPassAndKernelAgreesWithTheInterpreter) {
  EXPECT_TRUE(isSparse(recommender(AdamW{.clip = 1, .lazy = true}, {.verifyPasses = true})));
}

TEST(LongSparseRows, TheShapesOfARecurrentStepShareOneListUnderABudget) {
  const auto trained = [](const CompileOptions& options) {
    Graph g;
    const auto lossOf = [&](const Scope& s, int64_t time) {
      const Tensor x = nn::embedding(s / "table", g.input("ids", i32, {4, time}), 20000, 8);
      return mean(square(nn::linear(s / "head", nn::gru(s / "gru", x, 8).output, 2) - 1));
    };
    const Step step = g.minimize(lossOf(g.root(), 6), Muon{.clip = 0.01, .lazy = true});
    step.addShape("long", lossOf(g.root().reuse("long"), 12));
    Trainer trainer(compile(g, onTestDevice(options)));
    EXPECT_EQ(isSparse(trainer.program()), options.fusion);
    for (int i = 0; i < 4; ++i)
      trainer.step({{"ids", picks(i, 61, i % 2 == 0 ? 24 : 48)}}, i % 2 == 0 ? "" : "long");
    return weightsOf(trainer);
  };
  EXPECT_TRUE(sameBits(trained({.memoryBudget = 1_GiB}), trained({.fusion = false})));
}

TEST(LongSparseRows, RowsOfOneElementAndOffloadKeepTheBits) {
  Twins twins(kClipped, {140001, 1});
  if (isOnGpu())
    twins.dense = withWaves(recommender(kClipped, {.offload = {true, true}}, {140001, 1}), 1);
  twins.step(2);
  twins.step(1);
}

} // namespace
} // namespace ingot::test
