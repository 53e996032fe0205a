// What a program holds besides one step: named functions, further shapes, or no step at all.

#include "tests/support/probe.h"
#include "tests/support/scratch_folder.h"

#include <ingot/c_api.h>

#include <set>

namespace ingot::test {
namespace {

Trainer start(const Graph& g, CompileOptions options = {}) {
  return Trainer(compile(g, onTestDevice(std::move(options))), {.seed = 1});
}

/// [batch, 8] -> [batch, 3]
Tensor policy(const Scope& s, const Tensor& x, double dropout = 0) {
  const Tensor h = nn::dropout(s / "dropout", tanh(nn::linear(s / "up", x, 24)), dropout);
  return nn::linear(s / "down", h, 3);
}

Graph learner(bool acts) {
  Graph g;
  const Tensor y = policy(g.root(), g.input("observation", f32, {4, 8}), 0.25);
  g.minimize(mean(y * y), AdamW{.rate = 0.01});
  g.output("y", y);
  if (acts) {
    const Scope s = g.root().reuse("act");
    g.function("act", {{"y", policy(s, g.input("observation", f32, {1, 8}), 0.25)},
                       {"draw", uniform(s / "draw", {2})}});
  }
  return g;
}

const Values kFour = randomValues(32, 1);
const Values kFirst(kFour.begin(), kFour.begin() + 8);

TEST(NamedFunctions, ActAtBatchOneOnTheWeightsThatAreTrained) {
  for (const DType precision : {f32, bf16}) {
    Trainer both = start(learner(true), {.precision = precision});
    Trainer plain = start(learner(false), {.precision = precision});
    std::set<Values> draws;
    for (int step = 0; step < 3; ++step) {
      Values all = both.predict({{"observation", kFour}}).at("y");
      all.resize(3);
      for (int call = 0; call < 2; ++call) {
        const Outputs acted = both.call("act", {{"observation", kFirst}});
        EXPECT_TRUE(near(acted.at("y"), all, isOnGpu() ? 4 * unitRoundoff(precision) : 0));
        draws.insert(acted.at("draw"));
      }
      EXPECT_EQ(both.step({{"observation", kFour}}).loss,
                plain.step({{"observation", kFour}}).loss);
    }
    EXPECT_EQ(draws.size(), 6);
    EXPECT_TRUE(sameBits(both.get("up/weight"), plain.get("up/weight")));
  }
}

TEST(NamedFunctions, HaveInputsOfTheirOwn) {
  Trainer trainer = start(learner(true));
  const Program& program = trainer.program();
  EXPECT_EQ(program.functions(), std::vector<std::string>{"act"});
  ASSERT_EQ(program.inputs().size(), 1);
  EXPECT_EQ(program.inputs().front().shape, (Shape{4, 8}));
  EXPECT_EQ(program.inputsOf("act").front().shape, (Shape{1, 8}));
  EXPECT_EQ(program.outputsOf("act").size(), 2);
  EXPECT_TRUE(mentions(errorOf([&] { trainer.call("act", {{"observation", kFour}}); }),
                       {"[1,8]", "fed 32"}));
  EXPECT_TRUE(mentions(errorOf([&] { trainer.step({{"observation", kFirst}}); }), {"[4,8]"}));
  EXPECT_TRUE(mentions(errorOf([&] { trainer.call("react"); }), {"no function 'react'", "'act'"}));

  Graph g;
  g.function("both", {{"sum", sum(g.input("x", f32, {2})) + sum(g.input("x", f32, {3}))}});
  EXPECT_TRUE(mentions(errorOf([&] { compile(g); }), {"two inputs that are named 'x'"}));
}

/// "push" stores the row of a table that it is given in the next place of a ring.
Graph ring() {
  Graph g;
  const Scope s = g.root();
  const Tensor rows = s.state("rows", s.full({3, 2}, 0));
  const Tensor next = s.state("next", s.full({}, 0, i32));
  const Tensor latest = s.cache("latest", {1, 2});
  const Tensor row = take(s.constant({2, 2}, Values{1, 2, 3, 4}), g.input("id", i32, {1}));
  const NamedFunction push = g.function("push", {{"place", next}});
  push.assign(rows, updateSlice(rows, 0, next, row));
  push.assign(next, where(next == 2, 0, next + 1));
  push.assign(latest, row);
  g.function("peek", {{"latest", latest}});
  return g;
}

TEST(NamedFunctions, AssignStateUnlessAnIndexIsBad) {
  for (const DType precision : {f32, bf16}) {
    Trainer trainer = start(ring(), {.precision = precision, .verifyPasses = true});
    Ids places;
    for (const int32_t id : {0, 1, 0, 1})
      places.push_back(trainer.call("push", {{"id", Ids{id}}}).integers("place").front());
    EXPECT_EQ(places, (Ids{0, 1, 2, 0}));
    EXPECT_EQ(trainer.call("peek").at("latest"), (Values{3, 4}));
    EXPECT_TRUE(mentions(errorOf([&] { trainer.call("push", {{"id", Ids{-1}}}); }), {"outside"}));
    EXPECT_EQ(trainer.get("rows"), (Values{3, 4, 3, 4, 1, 2}));
    EXPECT_EQ(trainer.getIntegers("next"), Ids{1});
  }
}

TEST(NamedFunctions, LeaveStateInCheckpointsAndCachesOut) {
  const ScratchFolder folder;
  Trainer trainer = start(ring());
  trainer.call("push", {{"id", Ids{1}}});
  trainer.save(folder.path() / "saved");
  trainer.call("push", {{"id", Ids{0}}});
  trainer.load(folder.path() / "saved");
  EXPECT_EQ(trainer.get("rows"), (Values{3, 4, 0, 0, 0, 0}));
  EXPECT_EQ(trainer.call("peek").at("latest"), (Values{0, 0}));
}

TEST(NamedFunctions, AreRefusedWhereStateWouldGoAstray) {
  EXPECT_TRUE(mentions(errorOf([] { compile(ring(), {.sharding = {.ranks = 2}}); }),
                       {"'push' cannot assign the state", "data parallelism"}));
  Graph g;
  const Tensor cache = g.root().cache("cache", {2});
  g.minimize(sum(cache * g.root().parameter("w", {2}, init::ones())), SGD{});
  EXPECT_TRUE(mentions(errorOf([&] { compile(g); }), {"only a named function", "'cache'"}));
  EXPECT_TRUE(mentions(errorOf([&] { g.function("f", {}).assign(g.parameter("w"), cache); }),
                       {"Scope::state or Scope::cache"}));
  EXPECT_TRUE(mentions(errorOf([&] { g.function("f", {}); }), {"'f' is declared twice"}));
}

TEST(NamedFunctions, RunFromAProgramFileThroughTheCApi) {
  const ScratchFolder folder;
  const std::string file = folder.path() / "ring.ingot";
  compile(ring(), onTestDevice()).save(file);
  ingot_program* program = nullptr;
  ingot_trainer* trainer = nullptr;
  ASSERT_EQ(ingot_program_load(file.c_str(), &program), INGOT_OK);
  ASSERT_EQ(ingot_trainer_create(program, 0, 1, &trainer), INGOT_OK);
  const ingot_input* inputs = nullptr;
  size_t count = 0;
  ASSERT_EQ(ingot_function_inputs(program, "push", &inputs, &count), INGOT_OK);
  ASSERT_EQ(count, 1);
  EXPECT_EQ(ingot_function_inputs(program, "pop", &inputs, &count), INGOT_BAD_INPUT);

  const int32_t id = 1;
  const ingot_feed feed = {inputs->name, INGOT_I32, &id, 1};
  const ingot_batch batch = {&feed, 1};
  const int32_t* place = nullptr;
  const float* latest = nullptr;
  for (int call = 0; call < 2; ++call)
    ASSERT_EQ(ingot_call(trainer, "push", &batch), INGOT_OK);
  ASSERT_EQ(ingot_call_integers(trainer, "place", &place, &count), INGOT_OK);
  EXPECT_EQ(*place, 1);
  ASSERT_EQ(ingot_call(trainer, "peek", nullptr), INGOT_OK);
  ASSERT_EQ(ingot_call_output(trainer, "latest", &latest, &count), INGOT_OK);
  EXPECT_EQ(Values(latest, latest + count), (Values{3, 4}));
  EXPECT_EQ(ingot_call_output(trainer, "place", &latest, &count), INGOT_BAD_INPUT);
  ingot_trainer_free(trainer);
  ingot_program_free(program);
}

Tensor bigramLoss(Graph& g, const Scope& s, int64_t time) {
  const Tensor x = nn::embedding(s / "tokens", g.input("ids", i32, {2, time}), 7, 6);
  return crossEntropy(nn::linear(s / "head", x, 7), g.input("labels", i32, {2, time}));
}

// A short batch is the same as a long one whose other labels are ignored.
TEST(StepShapes, ShareOneOptimizer) {
  const auto trainerOf = [](bool hasShort) {
    Graph g;
    const Step step = g.minimize(bigramLoss(g, g.root(), 3), AdamW{.rate = 0.05});
    if (hasShort)
      step.addShape("short", bigramLoss(g, g.root().reuse("short"), 2));
    Trainer trainer = start(g, {.verifyPasses = true});
    trainer.setSchedule([](int64_t updates) { return 0.05 / static_cast<double>(updates + 1); });
    return trainer;
  };
  Trainer bucketed = trainerOf(true);
  Trainer padded = trainerOf(false);
  EXPECT_EQ(bucketed.program().plan().parts.optimizer, padded.program().plan().parts.optimizer);
  const Ids ids = {1, 2, 3, 4, 5, 6};
  const Ids labels = {2, 3, 4, 5, 6, 0};
  const Ids fewLabels = {2, 3, kIgnoredLabel, 5, 6, kIgnoredLabel};
  const Ids shortIds = {1, 2, 4, 5};
  const Ids shortLabels = {2, 3, 5, 6};
  const Batch full = {{"ids", ids}, {"labels", labels}};
  const std::vector<Batch> cut(2, {{"ids", shortIds}, {"labels", shortLabels}});
  const std::vector<Batch> masked(2, {{"ids", ids}, {"labels", fewLabels}});
  for (int round = 0; round < 3; ++round) {
    EXPECT_NEAR(bucketed.step(full).loss, padded.step(full).loss, 1e-5);
    EXPECT_NEAR(bucketed.evaluate(cut[0], "short").loss, padded.evaluate(masked[0]).loss, 1e-5);
    EXPECT_EQ(bucketed.accumulate(cut, "short").rate, padded.accumulate(masked).rate);
  }
  EXPECT_TRUE(near(bucketed.get("head/weight"), padded.get("head/weight"), 1e-5));
  EXPECT_TRUE(mentions(errorOf([&] { bucketed.step(full, "short"); }), {"[2,2]"}));
}

TEST(StepShapes, KeepRunningStatistics) {
  Graph g;
  const auto loss = [&](const Scope& s, int64_t batch) {
    return sum(nn::batchNorm(s / "norm", g.input("x", f32, {batch, 1}), {.momentum = 1}));
  };
  const Step step = g.minimize(loss(g.root(), 2), SGD{.rate = 0});
  step.addShape("three", loss(g.root().reuse("three"), 3));
  EXPECT_TRUE(mentions(errorOf([&] { step.addShape("other", loss(g.root() / "other", 4)); }),
                       {"the same parameters", "Scope::reuse"}));
  Trainer trainer = start(g);
  trainer.step({{"x", Values{1, 2, 6}}}, "three");
  EXPECT_EQ(trainer.get("norm/running_mean"), Values{3});
  trainer.step({{"x", Values{9, 11}}});
  EXPECT_EQ(trainer.get("norm/running_mean"), Values{10});
}

TEST(ForwardOnly, EvaluatesTheSameBitsWithoutTheStepsMemory) {
  for (CompileOptions options : {CompileOptions{.precision = bf16}, {.frozen = Frozen::bf16}}) {
    Graph g = learner(true);
    g.freeze("up");
    Trainer trainer = start(g, options);
    trainer.step({{"observation", kFour}});
    options.forwardOnly = true;
    Trainer evaluator = start(g, options);
    evaluator.copyParameters(trainer);
    EXPECT_EQ(evaluator.evaluate({{"observation", kFour}}).loss,
              trainer.evaluate({{"observation", kFour}}).loss);
    EXPECT_EQ(evaluator.call("act", {{"observation", kFirst}}).at("y"),
              trainer.call("act", {{"observation", kFirst}}).at("y"));
    const PeakParts parts = evaluator.program().plan().parts;
    EXPECT_EQ(parts.gradients + parts.optimizer + parts.saved, 0);
    EXPECT_TRUE(mentions(errorOf([&] { evaluator.step({}); }), {"forward-only"}));
  }
}

TEST(Slices, FollowAStartThatIsData) {
  Graph g;
  const Tensor x = g.input("x", f32, {2, 3});
  const Tensor from = g.input("from", i32, {2});
  g.function("slice", {{"y", sliceAt(x, 1, from, 2)}});
  g.function("update",
             {{"y", updateSlice(x, -1, from, g.root().constant({2, 2}, Values{7, 8, 9, 0}))}});
  Trainer trainer = start(g);
  const Values six = {1, 2, 3, 4, 5, 6};
  const auto call = [&](const char* name, const Ids& starts) {
    return trainer.call(name, {{"x", six}, {"from", starts}}).at("y");
  };
  EXPECT_EQ(call("slice", {1, 0}), (Values{2, 3, 4, 5}));
  EXPECT_TRUE(mentions(errorOf([&] { call("slice", {2, 0}); }), {"outside"}));
  EXPECT_EQ(call("update", {1, 0}), (Values{1, 7, 8, 9, 0, 6}));
  EXPECT_EQ(call("update", {2, -1}), (Values{1, 2, 7, 0, 5, 6}));
  EXPECT_EQ(call("update", {INT32_MAX, INT32_MIN}), six);
}

} // namespace
} // namespace ingot::test
