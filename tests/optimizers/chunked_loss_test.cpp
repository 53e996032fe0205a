#include "tests/optimizers/patterns.h"
#include "tests/support/fixture.h"

namespace ingot::test {
namespace {

struct Size {
  int64_t batch, time, width, classes;
};

/// The losses of fixtures/make_optimizer_reference.py, and the plain one that is fused.
Program headWith(const std::string& kind, const Size& size, const CompileOptions& options = {}) {
  Graph g;
  const Shape shape = {size.batch, size.time, size.width};
  const Tensor weight = g.root().parameter("weight", {size.classes, size.width}, init::zeros());
  const Tensor z = nn::linear(g.root().parameter("x", shape, init::zeros()), weight);
  const Tensor labels = g.input("labels", i32, {size.batch, size.time});
  Tensor loss = crossEntropy(z, labels);
  if (kind == "z") {
    loss += 0.01 * mean(square(logSumExp(z, -1)));
  } else if (kind == "capped") {
    loss = crossEntropy(3 * tanh(z / 3), labels, {.labelSmoothing = 0.1});
  } else if (kind == "root") {
    loss = sqrt(mean(square(logSumExp(z, -1))));
  } else if (kind == "distillation") {
    const Tensor teacher = nn::linear(g.root().parameter("y", shape, init::zeros()),
                                      g.root().parameter("z", weight.shape(), init::zeros()));
    loss = -sum(softmax(stopGradient(teacher) / 2, -1) * logSoftmax(z / 2, -1)) /
           (size.batch * size.time);
  } else if (kind == "columns") {
    loss = mean(square(transpose(z, 0, 1) + reshape(z, {size.time, size.batch, size.classes})));
  }
  g.minimize(loss, SGD{});
  return compile(g, onTestDevice(options));
}

/// Two chunks on a CPU, which end inside a sequence.
constexpr Size kTwoChunks = {2, 1100, 8, 16384};

void expectPyTorchsValues(const std::string& kind, const CompileOptions& options) {
  const Fixture fixture("optimizer_reference");
  Trainer trainer = withWaves(headWith(kind, kTwoChunks, options), 1);
  const std::vector<int32_t> labels = picks(0, kTwoChunks.classes, 2200);
  const Batch batch = trainer.program().inputs().empty() ? Batch() : Batch{{"labels", labels}};
  const double bound = tolerance(options.precision, {.roundings = 16, .terms = 16384});
  const std::string folder = "loss/" + kind + "/";
  const Values expected = fixture.read(folder + "loss");
  EXPECT_TRUE(near({trainer.evaluate(batch).loss}, expected, bound));
  EXPECT_TRUE(near({trainer.step(batch).loss}, expected, bound));
  for (const std::string name : {"x", "weight"}) {
    const Values gradient = trainer.gradient(name);
    Values some;
    for (size_t i = 0; i < gradient.size(); i += 97)
      some.push_back(gradient[i]);
    EXPECT_TRUE(near(some, fixture.read(folder + name), bound)) << name;
  }
}

TEST(ChunkedLoss, AZLossHasPyTorchsValues) { expectPyTorchsValues("z", {}); }

TEST(ChunkedLoss, DistillationHasPyTorchsValues) { expectPyTorchsValues("distillation", {}); }

TEST(LongChunkedLoss, EveryLossHasPyTorchsValuesInEveryPrecision) {
  for (const std::string kind : {"z", "distillation", "capped", "root"}) {
    SCOPED_TRACE(kind);
    expectPyTorchsValues(kind, {.recompute = Recompute::full});
    expectPyTorchsValues(kind, {.precision = bf16});
  }
}

TEST(LongChunkedLoss, ALossInAScanHasTheGradientsOfTheSameLossOutside) {
  const auto gradient = [](bool inScan) {
    Graph g;
    const Tensor weight = g.root().parameter("weight", {16384, 8}, init::zeros());
    const Tensor x = g.root().parameter("x", {2, 2200, 8}, init::zeros());
    const Tensor labels = g.input("labels", i32, {2200});
    const auto lossOf = [&](const Tensor& rows) {
      return sum(crossEntropyPerLabel(nn::linear(rows, weight), labels));
    };
    const auto add = [&](Tensor total, Tensor rows) {
      return std::pair{total + lossOf(rows), total};
    };
    const auto part = [&](int i) { return lossOf(reshape(slice(x, 0, i, i + 1), {2200, 8})); };
    g.minimize(inScan ? scan(g.root().full({}, 0), x, add).first : part(0) + part(1), SGD{});
    Trainer trainer = withWaves(compile(g), 1);
    trainer.step({{"labels", picks(0, 16384, 2200)}});
    return trainer.gradient("weight");
  };
  EXPECT_TRUE(near(gradient(true), gradient(false), tolerance(f32, {.terms = 4400})));
}

/// Sixteen chunks or more.
Size manyChunks() { return {isOnGpu() ? 160 : 10, 1024, 64, 50257}; }

TEST(ChunkedLossPlan, HoldsAFewChunksAndComputesTheLogitsOnce) {
  const Size size = manyChunks();
  const auto logitBytes = static_cast<uint64_t>(2 * size.batch * size.time * size.classes);
  const Plan fused = headWith("plain", size, {.precision = bf16}).plan();
  // In products of the head's size: the teacher takes one more, and so does a second sweep.
  for (const auto& [kind, products] :
       {std::pair{"z", 3}, {"capped", 3}, {"distillation", 4}, {"root", 4}}) {
    const Plan plan = headWith(kind, size, {.precision = bf16}).plan();
    EXPECT_LT(plan.activationBytes, logitBytes / 3) << kind;
    EXPECT_EQ(plan.flops, fused.flops / 3 * products) << kind;
  }
}

TEST(ChunkedLossPlan, LeavesLogitsWholeThatAreNotUsedRowByRow) {
  EXPECT_GT(headWith("columns", manyChunks()).plan().activationBytes,
            static_cast<uint64_t>(4 * manyChunks().batch * 1024 * 50257));
}

} // namespace
} // namespace ingot::test
