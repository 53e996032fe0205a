// The layers of vision.h: against PyTorch, over several steps, under every plan, and when misused.
#include "tests/support/fixture.h"
#include "tests/support/probe.h"
#include "tests/support/scratch_folder.h"

#include <ingot/vision.h>

#include <cmath>
#include <map>

namespace ingot::test {
namespace {

using Layer = std::function<Tensor(const Scope&, const Tensor&)>;

Layer conv(int64_t outputs, const nn::ConvOptions& options) {
  return [=](const Scope& s, const Tensor& x) { return nn::conv(s, x, outputs, options); };
}

Layer transposedConv(int64_t outputs, const nn::ConvOptions& options) {
  return
      [=](const Scope& s, const Tensor& x) { return nn::transposedConv(s, x, outputs, options); };
}

template <class... Options>
Layer plain(Tensor (*function)(const Tensor&, Options...), const auto&... options) {
  return [=](const Scope&, const Tensor& x) { return function(x, options..., Here::current()); };
}

/// The cases of fixtures/make_vision_reference.py.
std::map<std::string, Layer> cases() {
  const PoolOptions window = {.kernel = {3, 2}, .stride = Spatial(2, 1), .padding = 1};
  return {
      {"conv", conv(6, {{3, 2}, {2, 1}, {1, 2}, {1, 2}, 2})},
      {"depthwise", conv(3, {.padding = 1, .groups = 3})},
      {"conv1d", conv(3, {.kernel = 5, .stride = 3})},
      {"transposed", transposedConv(6, {.kernel = {3, 2},
                                        .stride = 2,
                                        .padding = {1, 0},
                                        .groups = 2,
                                        .outputPadding = {1, 0}})},
      {"transposed1d", transposedConv(2, {.stride = 2, .dilation = 2})},
      {"max", plain(maxPool, window)},
      {"max1d", plain(maxPool, PoolOptions{})},
      {"global_max", plain(globalMaxPool)},
      {"average", plain(averagePool, window)},
      {"average1d", plain(averagePool, PoolOptions{4, 3, 2, false})},
      {"global_average", plain(globalAveragePool)},
      {"nearest", plain(upsample, Spatial(2, 3), Interpolation::nearest)},
      {"bilinear", plain(upsample, Spatial(2, 3), Interpolation::linear)},
      {"linear", plain(upsample, 4, Interpolation::linear)},
      {"batch_norm", [](const Scope& s, const Tensor& x) { return nn::batchNorm(s, x); }},
      {"group_norm", [](const Scope& s, const Tensor& x) { return nn::groupNorm(s, x, 2); }},
  };
}

TEST(Vision, EveryLayerGivesPyTorchsResultAndGradients) {
  const Fixture fixture("vision_reference");
  ASSERT_EQ(cases().size(), fixture.list("y").size());
  Probe probe;
  for (const auto& [name, layer] : cases()) {
    const Scope scope = probe.root() / name;
    const Tensor x = scope.parameter("x", fixture.shape("values/" + name + "/x"), init::zeros());
    probe.watch(name, layer(scope, x), fixture.read("upstream/" + name));
  }
  ASSERT_EQ(probe.graph().parameterPaths(), fixture.list("values"));
  probe.run();
  for (const std::string& path : fixture.list("values"))
    probe.trainer().set(path, fixture.read("values/" + path));
  probe.trainer().step({});

  const double bound = tolerance(f32, {.roundings = 8, .terms = 168});
  for (const std::string& name : fixture.list("y"))
    EXPECT_TRUE(near(probe.value(name), fixture.read("y/" + name), bound)) << name;
  for (const std::string& path : fixture.list("values"))
    EXPECT_TRUE(near(probe.gradient(path), fixture.read("gradients/" + path), bound)) << path;
}

TEST(Vision, PaddingNeverWinsAPoolAndANanAlwaysDoes) {
  Probe probe;
  const Tensor x = probe.variable("x", {1, 4, 1}, {-HUGE_VALF, -HUGE_VALF, 1, NAN});
  probe.watch("y", maxPool(x, {.kernel = 3, .stride = 2, .padding = 1}), {5, 0});
  probe.run();
  EXPECT_EQ(probe.value("y")[0], -HUGE_VALF);
  EXPECT_TRUE(std::isnan(probe.value("y")[1]));
  EXPECT_EQ(probe.gradient("x"), (Values{5, 0, 0, 0}));
}

/// The step "train" goes through the norm, and "other" does not.
class BatchNorm : public testing::Test {
protected:
  static Program build() {
    Graph g;
    const Tensor x = g.input("x", f32, {4, 3});
    const Tensor y = nn::batchNorm(g.root() / "norm", x, {.momentum = 0.25});
    const Tensor frozen = nn::batchNorm(g.root() / "frozen", x, {.frozenStatistics = true});
    g.output("y", y);
    g.minimize(sum(square(y + frozen)), SGD{.rate = 0});
    g.minimize(sum(square(frozen)), SGD{.rate = 0}, {.name = "other"});
    return compile(g, onTestDevice());
  }

  Batch batch(size_t number) const { return {{"x", std::span(inputs).subspan(number * 12, 12)}}; }

  static Values statistics(const Trainer& of, const std::string& layer = "norm") {
    Values both = of.get(layer + "/running_mean");
    for (const float variance : of.get(layer + "/running_variance"))
      both.push_back(variance);
    return both;
  }

  Fixture fixture{"vision_reference"};
  Values inputs = fixture.read("running/x");
  Program program = build();
  Trainer trainer{program};
  double bound = tolerance(f32, {.roundings = 16});
};

TEST_F(BatchNorm, KeepsPyTorchsRunningStatisticsAndPredictsByThem) {
  for (const size_t number : {0, 1, 2})
    trainer.step(batch(number));
  EXPECT_TRUE(near(trainer.get("norm/running_mean"), fixture.read("running/mean"), bound));
  EXPECT_TRUE(near(trainer.get("norm/running_variance"), fixture.read("running/variance"), bound));
  EXPECT_TRUE(near(trainer.predict(batch(0)).at("y"), fixture.read("running/y"), bound));
  EXPECT_EQ(statistics(trainer, "frozen"), (Values{0, 0, 0, 1, 1, 1}));

  const ScratchFolder folder;
  trainer.save(folder.path() / "saved");
  Trainer resumed(program);
  resumed.load(folder.path() / "saved");
  EXPECT_TRUE(sameBits(statistics(resumed), statistics(trainer)));
}

TEST_F(BatchNorm, MovesOnceAStepAndOnlyWithAnUpdateThatGoesThroughIt) {
  Doubles average(6);
  for (const size_t number : {0, 1}) {
    Trainer alone(program);
    alone.step(batch(number));
    for (size_t i = 0; i < average.size(); ++i)
      average[i] += statistics(alone)[i] / 2;
  }
  trainer.accumulate(std::vector{batch(0), batch(1)});
  const Values moved = statistics(trainer);
  EXPECT_TRUE(near(moved, average, bound));

  trainer.evaluate(batch(2));
  trainer.step(batch(2), "other");
  inputs.back() = NAN;
  EXPECT_TRUE(trainer.step(batch(2)).skipped);
  EXPECT_TRUE(sameBits(statistics(trainer), moved));
}

TEST(LongVision, NoPlanChangesABit) {
  Graph g;
  Tensor x = nn::conv(g.root() / "stem", g.input("x", f32, {3, 12, 12, 3}), 8, {.padding = 1});
  x = maxPool(relu(x), {.kernel = 3, .stride = 2, .padding = 1});
  for (const int layer : {0, 1}) {
    const Scope s = g.root() / "block" / layer;
    const Tensor y =
        nn::conv(s / "conv", x, 8, {.stride = 2, .padding = 1, .groups = 1 + 7 * layer});
    x = x + upsample(nn::dropout(s / "dropout", relu(nn::batchNorm(s / "norm", y)), 0.1), 2);
  }
  g.minimize(mean(square(globalAveragePool(x))), AdamW{.rate = 0.01});
  const Values images = randomValues(3 * 12 * 12 * 3, 1);
  const auto history = [&](CompileOptions options, int threads) {
    options.precision = bf16;
    Trainer trainer(compile(g, onTestDevice(options)), {.threads = threads});
    for (int step = 0; step < 2; ++step)
      EXPECT_FALSE(trainer.step({{"x", images}}).skipped);
    return std::vector{allWeights(trainer), trainer.get("block/1/norm/running_variance")};
  };
  const auto expected = history({}, 1);
  EXPECT_EQ(history({.fusion = false}, 3), expected);
  EXPECT_EQ(history({.recompute = Recompute::selective}, 2), expected);
  EXPECT_EQ(history({.recompute = Recompute::full}, 2), expected);
  if (isOnGpu())
    EXPECT_EQ(history({.offload = {true, true, true, true}}, 2), expected);
}

TEST(Vision, AMistakeIsNamedAtItsLine) {
  Graph g;
  const Tensor x = g.input("x", f32, {2, 5, 5, 4});
  const Tensor line = g.input("line", f32, {2, 5, 4});
  const Tensor w = g.input("w", f32, {3, 3, 4, 6});
  int layers = 0;
  const auto scope = [&] { return g.root() / layers++; };
  const auto says = [](const std::function<void()>& mistake, std::string_view text,
                       Here here = Here::current()) {
    EXPECT_TRUE(mentions(errorOf(mistake), {":" + std::to_string(here.line()) + ": error", text}));
  };
  says([&] { maxPool(sum(x, {0, 1})); }, "maxPool needs f32 [batch, height, width, channels]");
  says([&] { convolution(line, w); }, "a weight of rank 3, but got [3,3,4,6]");
  says([&] { convolution(x, transpose(w)); }, "a weight [kernel...,4,outputs] for [2,5,5,4]");
  says([&] { convolution(x, w, line); }, "a bias [6], but got [2,5,4]");
  says([&] { convolution(x, w, {}, {.groups = 3}); }, "groups that divide the 4 channels");
  says([&] { convolution(x, w, {}, {.stride = 0}); }, "a stride from 1 to 262144, but got 0");
  says([&] { convolution(x, w, {}, {.padding = INT64_MAX}); }, "a padding from 0 to");
  says([&] { convolution(x, w, {}, {.dilation = 3}); }, "but got one that spans 7");
  says([&] { convolution(x, w, {}, {.outputPadding = 1}); }, "no output padding");
  says([&] { transposedConvolution(x, w); }, "[kernel...,outputs / groups,4] for [2,5,5,4]");
  says([&] { nn::transposedConv(scope(), x, 2, {.padding = 4}); }, "leaves a result, but got 4");
  says([&] { nn::transposedConv(scope(), x, 2, {.outputPadding = 1}); }, "below the stride");
  says([&] { nn::conv(scope(), line, 2, {.kernel = {3, 3}}); }, "for each spatial axis");
  says([&] { nn::conv(scope(), x, 3, {.groups = 2}); }, "its 4 inputs and 3 outputs");
  says([&] { averagePool(x, {.padding = 2}); }, "at most half the kernel of 2, but got 2");
  says([&] { upsample(line, {2, 2}); }, "a factor for each spatial axis of [2,5,4]");
  says([&] { upsample(x, 100000); }, "at most 2^29 positions");
  says([&] { nn::batchNorm(scope(), x, {.momentum = 2}); }, "a momentum in [0, 1], but got 2");
  says([&] { nn::groupNorm(scope(), x, 3); }, "groups that divide the 4 channels");
}

} // namespace
} // namespace ingot::test
