// What every model of the zoo must do. Each preset that ends in "-tiny" takes part.

#include "tests/conformance/small_zoo.h"
#include "tests/conformance/tensor_group.h"

#include <gmock/gmock.h>

#include <set>

namespace ingot::test {
namespace {

using models::ZooModel;

class EachModel : public testing::TestWithParam<std::string_view> {};
class EachModelAtLength : public EachModel {};

TEST_P(EachModel, TrainsAStepInF16AndLeavesAloneWhatTheLossDoesNotReach) {
  const MeanOfOutput model(smallModel(GetParam()));
  Trainer trainer = model.start(compile(model.graph, onTestDevice({.precision = f16})));
  std::map<std::string, Values> before;
  for (const std::string& path : model.graph.parameterPaths())
    before[path] = trainer.get(path);

  const StepResult result = model.step(trainer);
  EXPECT_FALSE(result.skipped);
  EXPECT_EQ(result.lossScale, 64);
  EXPECT_TRUE(std::isfinite(result.loss));
  EXPECT_GT(result.gradNorm, 0);
  for (const auto& [path, weight] : before) {
    // Adam moves a weight by about its rate, unless its gradient is as small as its epsilon.
    const double gradient = norm(trainer.gradient(path));
    if (gradient == 0 || gradient > 1e-8)
      EXPECT_EQ(trainer.get(path) == weight, gradient == 0) << path;
    // BERT's second head.
    if (path.starts_with("pooler/") || path.starts_with("pair/"))
      EXPECT_EQ(gradient, 0) << path;
  }
}

TEST_P(EachModelAtLength, OverfitsOneBatch) {
  ZooModel model = smallModel(GetParam());
  if (model.settings().contains("dropout"))
    model.set("dropout", "0");
  // Evaluation has room for tokens that training would drop, and so never learn.
  if (model.settings().contains("capacity_factor"))
    model.set("capacity_factor", "2");
  Graph graph;
  const models::Task task = model.declare(graph);
  graph.minimize(task.loss, AdamW{.rate = 1e-2, .beta2 = 0.95, .weightDecay = 0, .clip = 1});
  Trainer trainer(compile(graph, onTestDevice()), {.threads = 1});
  BatchBuffer buffer;
  RandomData(task.inputs, task.ranges).read(0, buffer);

  const float first = trainer.evaluate(buffer.batch()).loss;
  // A diffusion model draws new noise in each step, so it must learn a function, not one answer.
  const int steps = model.family() == "unet" ? 4000 : 400;
  for (int step = 0; step < steps; ++step)
    trainer.step(buffer.batch());
  EXPECT_LT(trainer.evaluate(buffer.batch()).loss, first / 20);
}

TEST_P(EachModelAtLength, MatchesTheInterpreter) {
  Experiment e(smallModel(GetParam()));
  const auto expectToMatch = [&](DType precision, int64_t roundings) {
    SCOPED_TRACE(toString(precision));
    expectClose(e.run({.precision = precision}), e.interpret(precision),
                tolerance(precision, {.roundings = roundings, .terms = 256}));
  };
  expectToMatch(f32, 256);
  // Both round in the same places, so they differ only where a sum ends close to a tie.
  if (!isOnGpu())
    expectToMatch(bf16, 4);
}

TEST_P(EachModelAtLength, HasTheSameBitsUnderAnotherPlan) {
  Experiment e(smallModel(GetParam()));
  const Observation expected = e.run({.precision = bf16});
  const Observation actual =
      e.run({.precision = bf16, .fusion = false, .recompute = Recompute::full}, 1);
  for (const auto& [name, values] : expected)
    EXPECT_TRUE(sameBits(actual.at(name), values)) << name;
}

TEST_P(EachModelAtLength, TrainsOnTensorRanksAsOnOne) {
  const std::set<std::string_view> unsplit = {"resnet-tiny", "nfnet-tiny", "vae-tiny", "lstm-tiny"};
  if (unsplit.contains(GetParam())) {
    const MeanOfOutput model(smallModel(GetParam()));
    EXPECT_THAT(
        errorOf([&] { compile(model.graph, {.sharding = {.ranks = 2, .tensorParallel = 2}}); }),
        testing::HasSubstr("has no parameter to split"));
    return;
  }
  Experiment e(smallModel(GetParam()));
  expectClose(TensorGroup(e.graph(), {.ranks = 2}).step(e.inputs()),
              TensorGroup(e.graph(), {}).step(e.inputs()),
              tolerance(f32, {.roundings = 256, .terms = 256}));
}

INSTANTIATE_TEST_SUITE_P(Zoo, EachModel, testing::ValuesIn(smallPresets()), nameOfPreset);
INSTANTIATE_TEST_SUITE_P(LongZoo, EachModelAtLength, testing::ValuesIn(smallPresets()),
                         nameOfPreset);

TEST(Zoo, AFamilyAndItsSettingsGiveBackEachPreset) {
  for (const std::string_view preset : ZooModel::presets()) {
    const ZooModel model(preset);
    std::optional<ZooModel> copy = ZooModel::ofFamily(model.family());
    ASSERT_TRUE(copy) << preset;
    for (const auto& [key, value] : model.settings())
      copy->set(key, value);
    EXPECT_EQ(copy->settings(), model.settings()) << preset;
    EXPECT_TRUE(model.settings().contains("batch")) << preset;
  }
}

} // namespace
} // namespace ingot::test
