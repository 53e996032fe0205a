// From the same weights and batches, Ingot computes what PyTorch did. The scripts beside the
// fixtures say what each tensor is.
#include "tests/support/fixture.h"
#include "tests/support/probe.h"

#include <ingot/models/zoo.h>

#include <cmath>

namespace ingot::test {
namespace {

Trainer startFrom(const Fixture& fixture, const Graph& g, DType precision) {
  EXPECT_EQ(g.parameterPaths(), fixture.list("weights"));
  Trainer trainer(compile(g, {.precision = precision}));
  for (const std::string& path : g.parameterPaths())
    trainer.set(path, fixture.read("weights/" + path));
  return trainer;
}

void expectGradients(const Fixture& fixture, const Trainer& trainer, double bound) {
  double globalNorm = 0;
  for (const std::string& path : fixture.list("weights"))
    globalNorm = std::hypot(globalNorm, norm(fixture.read("gradients/" + path)));
  for (const std::string& name : fixture.list("gradients"))
    EXPECT_LE(gradientError(trainer.gradient(name), fixture.read("gradients/" + name), globalNorm),
              bound)
        << name;
}

TEST(AgainstPyTorch, ElementwiseOpsHaveTheSameValuesAndDerivatives) {
  const Fixture fixture("elementwise_reference");
  const std::map<std::string, Tensor (*)(const Tensor&, Here)> ops = {
      {"atan", atan}, {"cos", cos}, {"erf", erf}, {"sin", sin}};
  Graph g;
  std::vector<Tensor> results;
  for (const auto& [name, op] : ops) {
    results.push_back(
        op(g.root().parameter(name, fixture.shape("x"), init::zeros()), Here::current()));
    g.output(name, results.back());
  }
  g.minimize(sum(concat(results, 0)), SGD{.rate = 0});
  for (const DType precision : {f32, bf16, f16}) {
    Trainer trainer(compile(g, onTestDevice({.precision = precision, .lossScaling = false})));
    for (const auto& [name, op] : ops)
      trainer.set(name, fixture.read("x"));
    const Outputs values = trainer.predict({});
    trainer.step({});
    for (const auto& [name, op] : ops) {
      EXPECT_LE(relativeError(values.at(name), fixture.read("values/" + name)),
                tolerance(precision))
          << name;
      EXPECT_LE(relativeError(trainer.gradient(name), fixture.read("slopes/" + name)),
                tolerance(precision))
          << name;
    }
  }
}

TEST(AgainstPyTorch, AGptHasTheSameGradientsAndTenAdamWSteps) {
  constexpr models::GptConfig kConfig{
      .layers = 2, .heads = 2, .width = 24, .vocab = 37, .seq = 11, .batch = 3};
  constexpr size_t kTokens = kConfig.batch * kConfig.seq;
  const double bound = tolerance(f32, {.roundings = 256, .terms = 4 * kConfig.width});
  ASSERT_LE(bound, 1e-4);

  Graph g;
  const Shape shape{kConfig.batch, kConfig.seq};
  const Tensor logits = models::gpt(g.root(), g.input("ids", i32, shape), kConfig);
  g.minimize(crossEntropy(logits, g.input("labels", i32, shape)),
             AdamW{.rate = 1e-2, .beta2 = 0.95, .weightDecay = 0.1, .clip = 1});
  const Fixture fixture("gpt_reference");
  Trainer trainer = startFrom(fixture, g, f32);

  const Ids ids = fixture.read<int32_t>("ids");
  const Ids labels = fixture.read<int32_t>("labels");
  const Values losses = fixture.read("losses");
  const Values norms = fixture.read("grad_norms");
  ASSERT_EQ(losses.size(), 10);
  for (size_t step = 0; step < losses.size(); ++step) {
    const StepResult result =
        trainer.step({{"ids", std::span(ids).subspan(step * kTokens, kTokens)},
                      {"labels", std::span(labels).subspan(step * kTokens, kTokens)}});
    EXPECT_NEAR(result.loss, losses[step], bound * losses[step]) << "step " << step;
    EXPECT_NEAR(result.gradNorm, norms[step], bound * norms[step]) << "step " << step;
    if (step == 0)
      expectGradients(fixture, trainer, bound);
  }
}

void expectTheSameLayer(DType precision) {
  const Shape shape{2, 9, 32};
  Graph g;
  const Scope root = g.root();
  Tensor y = g.input("x", f32, shape);
  y += nn::selfAttention(root / "attn", nn::rmsNorm(root / "norm1", y),
                         {.heads = 4,
                          .kvHeads = 2,
                          .causal = true,
                          .documents = g.input("documents", i32, {2, 9}),
                          .rotary = true});
  y += nn::swiGlu(root / "mlp", nn::rmsNorm(root / "norm2", y), 48);
  g.output("y", y);
  g.minimize(mse(y, g.input("target", f32, shape)), SGD{},
             {.outputs = {"y"}, .inputGradients = {"x"}});
  const Fixture fixture("layer_reference");
  Trainer trainer = startFrom(fixture, g, precision);

  const StepResult result = trainer.step({{"x", fixture.read("x")},
                                          {"documents", fixture.read<int32_t>("documents")},
                                          {"target", fixture.read("target")}});
  // In 16 bits, about nine results that are stored lie between the input and any gradient.
  const double bound = tolerance(precision, {.roundings = precision == f32 ? 64 : 9, .terms = 64});
  ASSERT_LE(bound, precision == f32 ? 1e-4 : 5e-2);
  ASSERT_FALSE(result.skipped);
  EXPECT_TRUE(near({result.loss}, fixture.read("loss"), bound));
  EXPECT_TRUE(near(trainer.output("y"), fixture.read("y"), bound));
  expectGradients(fixture, trainer, bound);
}

TEST(AgainstPyTorch, APackedGroupedQueryLayerInF32) { expectTheSameLayer(f32); }
TEST(AgainstPyTorch, APackedGroupedQueryLayerInBf16) { expectTheSameLayer(bf16); }
TEST(AgainstPyTorch, APackedGroupedQueryLayerInF16) { expectTheSameLayer(f16); }

void expectTheSameModel(const std::string& name, Metadata settings) {
  settings.insert(
      {{"layers", "2"}, {"heads", "2"}, {"width", "8"}, {"batch", "2"}, {"dropout", "0"}});
  models::ZooModel model(name + "-tiny");
  for (const auto& [key, value] : settings)
    model.set(key, value);
  Graph g;
  const models::Task task = model.declare(g);
  g.output("output", task.output);
  g.minimize(task.loss, SGD{}, {.outputs = {"output"}});
  const Fixture fixture("zoo/" + name);
  Trainer trainer = startFrom(fixture, g, f32);

  BatchBuffer buffer;
  const auto feed = [&]<class Element>(const std::string& input, const std::vector<Element>& all) {
    std::ranges::copy(all, buffer.add<Element>(input, all.size()).begin());
  };
  for (const auto& [input, dtype, shape] : task.inputs) {
    if (dtype == f32)
      feed(input, fixture.read(input));
    else if (dtype == i32)
      feed(input, fixture.read<int32_t>(input));
    else
      feed(input, fixture.read<uint8_t>(input));
  }
  const double bound = tolerance(f32, {.roundings = 256, .terms = 140});
  EXPECT_TRUE(near({trainer.step(buffer.batch()).loss}, fixture.read("loss"), bound));
  EXPECT_TRUE(near(trainer.output("output"), fixture.read("output"), bound));
  expectGradients(fixture, trainer, bound);
}

TEST(LongAgainstTransformers, Bert) {
  expectTheSameModel("bert", {{"vocab", "11"}, {"seq", "6"}, {"positions", "7"}});
}
TEST(LongAgainstTransformers, Albert) {
  expectTheSameModel("albert",
                     {{"vocab", "11"}, {"seq", "6"}, {"positions", "7"}, {"embedding", "4"}});
}
TEST(LongAgainstTransformers, T5) {
  expectTheSameModel("t5", {{"vocab", "11"}, {"seq", "140"}, {"target_seq", "130"}});
}
TEST(LongAgainstTransformers, Vit) {
  expectTheSameModel("vit", {{"image", "6"}, {"patch", "2"}, {"classes", "5"}});
}

} // namespace
} // namespace ingot::test
