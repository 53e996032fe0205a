// `scan` against the same loop written in C++, and under every plan.

#include "tests/conformance/oracle.h"
#include "tests/support/probe.h"

#include <gmock/gmock.h>

#ifdef INGOT_HAS_MPI
#include "tests/ranks/compile_once.h"
#include "tests/ranks/launch.h"
#endif

namespace ingot::test {
namespace {

using Tensors = std::vector<Tensor>;
using Body = std::function<std::pair<Tensors, Tensor>(const Tensors&, const Tensor&)>;
using Loop = std::function<std::pair<Tensors, Tensor>(Tensors, const Tensor&, const Body&, bool)>;

std::pair<Tensors, Tensor> scanned(const Tensors& carries, const Tensor& xs, const Body& body,
                                   bool reverse) {
  return scan(carries, xs, body, {.reverse = reverse});
}

std::pair<Tensors, Tensor> unrolled(Tensors carries, const Tensor& xs, const Body& body,
                                    bool reverse) {
  Tensors outputs(xs.size(0));
  for (int64_t step = 0; step < xs.size(0); ++step) {
    const int64_t t = reverse ? xs.size(0) - 1 - step : step;
    const Shape row(xs.shape().begin() + 1, xs.shape().end());
    std::tie(carries, outputs[t]) = body(carries, reshape(slice(xs, 0, t, t + 1), row));
    Shape one = outputs[t].shape();
    one.insert(one.begin(), 1);
    outputs[t] = reshape(outputs[t], one);
  }
  return {carries, concat(outputs, 0)};
}

void expectAsUnrolled(const std::function<void(Experiment&, const Loop&)>& model) {
  Experiment plain;
  model(plain, unrolled);
  Experiment looped;
  model(looped, scanned);
  const Observation compiled = looped.run({.verifyPasses = true});
  expectClose(compiled, plain.interpret(f32), tolerance(f32, {.roundings = 64, .terms = 512}));
  expectClose(looped.run({.recompute = Recompute::full, .bufferReuse = false}), compiled, 0);
}

void observeAll(Experiment& e, const std::pair<Tensors, Tensor>& results) {
  for (const Tensor& last : results.first)
    e.observe(last);
  e.observe(results.second);
}

TEST(Scan, CarriesMaySwapStayConstantOrBeIntegers) {
  expectAsUnrolled([](Experiment& e, const Loop& loop) {
    const Tensor shared = e.input({3});
    const Tensors first = {e.input({3}), e.input({3}), e.input({3}), e.scope().full({}, 1, i32)};
    const Body body = [&](const Tensors& c, const Tensor& x) {
      const Tensor padded = pad(slice(c[0] * x, 0, 0, 2), 0, 1, 0, 2);
      return std::pair(Tensors{c[1], sin(padded + c[2] * cast(c[3], f32)), shared, c[3] + 1}, c[0]);
    };
    observeAll(e, loop(first, e.input({7, 3}), body, true));
  });
}

TEST(Scan, OutputsMayBeSharedAndRowsMayBeWeightsThatAStepAlsoReadsWhole) {
  expectAsUnrolled([](Experiment& e, const Loop& loop) {
    const Tensor layers = e.parameter({4, 8, 8});
    const Tensor shared = e.input({2});
    const Body body = [&](const Tensors& h, const Tensor& weight) {
      const Tensor last = reshape(slice(layers, 0, 3, 4), {8, 8});
      return std::pair(Tensors{tanh(matmul(h[0], weight + last))}, shared);
    };
    observeAll(e, loop({e.input({2, 8})}, layers, body, false));
  });
}

TEST(LongScan, DeepProductsAreSummedStepByStep) {
  expectAsUnrolled([](Experiment& e, const Loop& loop) {
    const Tensor weight = e.parameter({3, 3});
    const Body body = [&](const Tensors& h, const Tensor& x) {
      return std::pair(Tensors{tanh(matmul(h[0], weight) + x)}, sum(h[0]));
    };
    observeAll(e, loop({e.input({256, 3})}, e.input({4, 3}), body, false));
  });
}

TEST(LongScan, OneStepIsPlainOps) {
  expectAsUnrolled([](Experiment& e, const Loop& loop) {
    const Body body = [](const Tensors& h, const Tensor& x) {
      return std::pair(Tensors{h[0] * x}, sin(x));
    };
    observeAll(e, loop({e.input({3})}, e.input({1, 3}), body, false));
  });
}

TEST(LongScan, ItWorksInAnExpertAnInitializerAndAnOptimizer) {
  const auto sums = [](const Tensor& x) {
    const auto add = [](const Tensor& total, const Tensor& row) {
      return std::pair(total + row, total + row);
    };
    return scan(sum(x, 0) * 0, x, add).second;
  };
  Graph g;
  const Experts experts = stackExperts(g.root() / "experts", 2, {3}, [&](const Scope& s, Tensor x) {
    return sums(x * s.parameter("gain", {3}, init::ones()));
  });
  const Tensor w = g.root().parameter(
      "w", {2, 3}, [&](const Scope& s, const Shape& shape) { return sums(s.full(shape, 1)); });
  g.output("y", experts(w));
  g.minimize(sum(w), Optimizer{.rule = [&](Update& u) { return u.weight + sums(u.gradient); }});
  Trainer trainer(compile(g, onTestDevice()));
  EXPECT_EQ(trainer.predict({})["y"], (Values{1, 2, 3, 2, 4, 6}));
  trainer.step({});
  EXPECT_EQ(trainer.get("w"), (Values{2, 2, 2, 4, 4, 4}));
}

TEST(Scan, EachStepDrawsAfreshButParametersOnce) {
  Graph g;
  const Scope s = g.root();
  const auto step = [&](const Tensors& none, const Tensor&) {
    const auto inner = [&](const Tensors& same, const Tensor&) {
      return std::pair(same, uniform(s / "inner", {}));
    };
    const Tensors outputs = {scan(none, s.iota(4), inner).second,
                             s.parameter("w", {}, init::normal(1))};
    return std::pair(none, outputs);
  };
  const Tensors all = scan(Tensors(), s.iota(4), step).second;
  g.output("draws", all[0]);
  g.output("w", all[1]);
  Trainer trainer(compile(g, onTestDevice()));
  Outputs outputs = trainer.predict({});
  EXPECT_EQ(std::set(outputs["draws"].begin(), outputs["draws"].end()).size(), 16);
  EXPECT_EQ(outputs["w"], Values(4, trainer.get("w")[0]));
}

/// A recurrent language model with dropout, attention to its own table, and a loss in each step.
Graph tagger(int64_t time, int64_t batch = 2) {
  Graph g;
  const Scope s = g.root();
  const Tensor table = s.parameter("table", {6, 16}, init::normal(1));
  const auto step = [&](Tensor h, const std::pair<Tensor, Tensor>& now) {
    const Tensor memory = reshape(table, {1, 6, 2, 8});
    h = take(table, now.first) + nn::mlp(s / "mlp", nn::dropout(s / "dropout", h, 0.25), 16);
    h = attention(s / "attn", reshape(h, {1, batch, 2, 8}), memory, memory, {.dropout = 0.25});
    h = reshape(h, {batch, 16});
    return std::pair(h, crossEntropy(nn::linear(s / "head", h, 6), now.second));
  };
  const std::pair inputs(g.input("ids", i32, {time, batch}), g.input("labels", i32, {time, batch}));
  g.minimize(mean(scan(s.full({batch, 16}, 0), inputs, step).second), AdamW{.rate = 0.01});
  return g;
}

/// The losses of two steps of two micro-batches, and then all weights.
Values traceOf(const Program& program) {
  Trainer trainer(program, {.seed = 1, .threads = 1});
  const int64_t count = elementCount(program.inputs().front().shape);
  const std::array ids = {randomIds(count, 6, 1), randomIds(count, 6, 2)};
  std::array labels = {randomIds(count, 6, 3), randomIds(count, 6, 4)};
  labels[0][0] = labels[1][2] = labels[1][3] = kIgnoredLabel;
  std::vector<Batch> batches;
  for (int i = trainer.dataRank(); i < 2; i += program.dataRanks())
    batches.push_back({{"ids", ids.at(i)}, {"labels", labels.at(i)}});
  Values trace = {trainer.accumulate(batches).loss, trainer.accumulate(batches).loss};
  std::ranges::copy(allWeights(trainer), std::back_inserter(trace));
  return trace;
}

TEST(Scan, ABudgetRecomputesSegmentsAndChangesNoBit) {
  const Graph g = tagger(isOnGpu() ? 49 : 100, 8);
  const Program plain = compile(g, onTestDevice({.precision = bf16, .threads = 1}));
  const Plan plan = plain.plan({.threads = 1});
  const uint64_t budget = plan.peakBytes - (plan.parts.saved / 3);
  const Program tight =
      compile(g, onTestDevice({.precision = bf16, .memoryBudget = budget, .threads = 1}));
  EXPECT_THAT(tight.plan().decisions, testing::Contains(testing::HasSubstr("segment by segment")));
  EXPECT_LT(tight.plan().flops, plan.flops * 3 / 2);
  EXPECT_TRUE(sameBits(traceOf(tight), traceOf(plain)));
}

TEST(LongScan, RegionsAroundAndInsideItSaveMemoryAndChangeNoBit) {
  const auto run = [](bool around, bool inside) {
    const auto maybe = [](bool is, const auto& body) { return is ? recompute(body) : body(); };
    Graph g;
    Tensor x = g.input("x", f32, {32, 4, 16});
    for (int layer = 0; layer < 3; ++layer) {
      const auto step = [&](Tensor h, const Tensor& row) {
        h = maybe(inside, [&] { return tanh(nn::mlp(g.root() / layer, h + row, 128)); });
        return std::pair(h, h);
      };
      x = maybe(around, [&] { return scan(g.root().full({4, 16}, 0), x, step).second; });
    }
    g.minimize(sum(x), SGD{.rate = 0.1});
    Trainer trainer(compile(g, onTestDevice()));
    trainer.step({{"x", randomValues(2048, 1)}});
    return std::pair(allWeights(trainer), trainer.program().plan().parts.saved);
  };
  const auto [weights, saved] = run(false, false);
  for (const auto& [own, less] : {run(true, false), run(false, true), run(true, true)}) {
    EXPECT_TRUE(sameBits(own, weights));
    EXPECT_LT(less, saved / 2);
  }
}

#ifdef INGOT_HAS_MPI
TEST(ScanOnRanks, ZeroKeepsTheBitsAndTensorParallelismTheValues) {
  if (ranOnRanks({2}))
    return;
  const Graph g = tagger(9);
  const Values alone = traceOf(compileOnce(g));
  const CompileOptions sharded = {.sharding = {.ranks = 2, .zero = 3},
                                  .recompute = Recompute::full,
                                  .offload = {true, true, true, true}};
  EXPECT_TRUE(sameBits(traceOf(compileOnce(g, sharded)), alone));
  EXPECT_TRUE(near(traceOf(compileOnce(g, {.sharding = {.ranks = 2, .tensorParallel = 2}})), alone,
                   tolerance(f32, {.roundings = 256, .terms = 64})));
}
#endif

TEST(Scan, ItsLengthShowsInThePlanAndTheProfileButNotInTheProgram) {
  const auto of = [](int64_t time) {
    Graph g;
    g.minimize(sum(nn::gru(g.root(), g.input("x", f32, {2, time, 4}), 8).output), SGD{});
    return compile(g, onTestDevice());
  };
  const Program brief = of(300);
  const Program longer = of(3000);
  EXPECT_LT(longer.bytes().size(), brief.bytes().size() * 3 / 2);
  EXPECT_EQ(longer.plan().flops, 10 * brief.plan().flops);
  EXPECT_GT(longer.plan().launches, 9 * brief.plan().launches);

  Trainer trainer(brief);
  trainer.startProfile();
  trainer.step({{"x", Values(2400)}});
  double flops = 0;
  for (const ProfileRow& row : trainer.stopProfile().calls)
    flops += row.cost.flops;
  EXPECT_DOUBLE_EQ(flops, static_cast<double>(brief.plan().flops));
}

TEST(Scan, ABadIndexIsFoundInItsInput) {
  Trainer trainer(compile(tagger(3), onTestDevice()));
  const Ids good = {0, 1, 2, 3, 4, 5};
  const Ids bad = {0, 1, 2, 3, 9, 5};
  EXPECT_TRUE(mentions(errorOf([&] { trainer.step({{"ids", bad}, {"labels", good}}); }),
                       {"ids", "9", "[2,0]", "scan_test.cpp"}));
}

TEST(Scan, BlameFindsTheLineThatOverflowsInALateStep) {
  Graph g;
  const Tensor gain = g.root().parameter("gain", {4}, init::ones());
  const unsigned line = __LINE__ + 2;
  const auto step = [&](const Tensor& h, const Tensor& x) {
    const Tensor grown = exp(h * gain);
    return std::pair(grown + x, Tensor());
  };
  g.minimize(sum(scan(gain, g.input("x", f32, {6, 4}), step).first), SGD{});
  Trainer trainer(compile(g, onTestDevice()));
  const Values zeros(24);
  const std::vector<Batch> batches = {{{"x", zeros}}};
  const StepResult result = trainer.accumulate(batches);
  const Blame found = blame(Replay::skipped(trainer, result, batches)).value();
  EXPECT_EQ(found.op, "exp");
  EXPECT_EQ(found.line, line);
}

TEST(Scan, ASolversSmallStepsAddUpInSixteenBits) {
  Graph g;
  const Tensor weight = g.root().parameter("weight", {1, 1}, init::ones());
  const auto euler = [&](const Tensor& h) { return h + 0.01 * tanh(matmul(h, weight)); };
  const auto both = [&](const Tensors& h, const Tensor&) {
    return std::pair(Tensors{euler(h[0]), fp32([&] { return euler(h[1]); })}, Tensor());
  };
  const Tensor start = g.input("h", f32, {1, 1});
  g.output("y", concat(scan(Tensors{start, start}, g.root().iota(100), both).first, 0));
  Trainer trainer(compile(g, onTestDevice({.precision = bf16, .verifyPasses = true})));
  EXPECT_TRUE(near(trainer.predict({{"h", Values{10}}})["y"], {11, 11}, 1e-3));
}

TEST(Scan, MisuseIsNamed) {
  Graph g;
  const Tensor x = g.input("x", f32, {5, 2, 3});
  const Tensor h = g.input("h", f32, {2, 3});
  Tensor leaked;
  const auto leak = [&](const Tensor& carry, const Tensor& row) {
    return std::pair(leaked = carry + row, Tensor());
  };
  scan(h, x, leak);
  EXPECT_TRUE(mentions(errorOf([&] { sum(leaked); }), {"scan_test.cpp", "outside the scan"}));
  const auto shrink = [](const Tensor& carry, const auto&) {
    return std::pair(sum(carry, 0), carry);
  };
  EXPECT_TRUE(mentions(errorOf([&] { scan(h, x, shrink); }), {"f32 [2,3]", "returns f32 [3]"}));
  EXPECT_TRUE(mentions(errorOf([&] { scan(h, Tensors{x, h}, shrink); }), {"not 5 and 2"}));
  EXPECT_TRUE(mentions(errorOf([&] { scan(h, Tensors{}, shrink); }), {"needs an input"}));
  EXPECT_TRUE(mentions(errorOf([&] { scan(h, g.root().iota(1 << 21), shrink); }), {"at most"}));
  const auto normalise = [&](const Tensor& carry, const Tensor& row) {
    return std::pair(nn::batchNorm(g.root() / "norm", carry + row), Tensor());
  };
  EXPECT_TRUE(
      mentions(errorOf([&] { scan(h, x, normalise); }), {"norm/running_mean", "BatchNorm"}));

  scan(h, x, [&](const Tensor& carry, const Tensor& row) {
    g.output("row", row);
    return std::pair(carry, row);
  });
  EXPECT_TRUE(mentions(errorOf([&] { compile(g); }), {"scan_test.cpp", "outside the scan"}));
}

} // namespace
} // namespace ingot::test
