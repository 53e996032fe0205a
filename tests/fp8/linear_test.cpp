// Linear layers in fp8: their numbers, and which layers they are.

#include "tests/support/fixture.h"
#include "tests/support/probe.h"

#include <ingot/debug.h>

#include <cmath>

namespace ingot::test {
namespace {

/// The fixture's layer and head, after one step that changes no weight.
Trainer afterOneStep(const Fixture& fixture, const CompileOptions& options, const Values& x) {
  Graph graph;
  const auto parameter = [&](const std::string& name) {
    return graph.root().parameter(name, fixture.shape(name), startAt(fixture.read(name)));
  };
  const Tensor y =
      nn::linear(graph.input("x", f32, fixture.shape("x")), parameter("weight"), parameter("bias"));
  const Tensor z = nn::linear(y, parameter("head"), {});
  graph.output("y", y);
  graph.output("z", z);
  graph.minimize(sum(z * graph.input("dz", f32, z.shape())), SGD{.rate = 0},
                 {.outputs = {"y", "z"}, .inputGradients = {"x"}});
  Trainer trainer(compile(graph, onTestDevice(options)));
  const Values dz = fixture.read("dz");
  EXPECT_EQ(trainer.step({{"x", x}, {"dz", dz}}).skipped, !std::isfinite(x.front()));
  return trainer;
}

TEST(Fp8Linear, MatchesPyTorchForwardAndBackward) {
  const Fixture fixture("fp8_reference");
  // Both round alike, but for the few sums whose order tips a rounding to bf16.
  const double bound = unitRoundoff(bf16);
  const Trainer trainer =
      afterOneStep(fixture, {.precision = fp8, .verifyPasses = true}, fixture.read("x"));
  for (const std::string name : {"y", "z"})
    EXPECT_TRUE(near(trainer.output(name), fixture.read(name), bound)) << name;
  for (const std::string& name : fixture.list("gradients"))
    EXPECT_TRUE(near(trainer.gradient(name), fixture.read("gradients/" + name), bound)) << name;

  const Trainer plain = afterOneStep(fixture, {.precision = bf16}, fixture.read("x"));
  EXPECT_FALSE(near(plain.output("y"), fixture.read("y"), 4 * bound));
  for (const std::string name : {"x", "weight"})
    EXPECT_FALSE(near(plain.gradient(name), fixture.read("gradients/" + name), 4 * bound));
}

TEST(Fp8Linear, TakesZerosAndHidesNoOverflow) {
  const Fixture fixture("fp8_reference");
  Values x(fixture.read("x").size());
  const Values gradient = afterOneStep(fixture, {.precision = fp8}, x).gradient("weight");
  EXPECT_EQ(gradient, Values(gradient.size()));
  for (const float bad : {INFINITY, NAN}) {
    x.front() = bad;
    EXPECT_TRUE(std::isnan(afterOneStep(fixture, {.precision = fp8}, x).output("y").front()));
  }
}

TEST(Fp8Linear, LeavesTheHeadOddSizesAndFp32RegionsAsInBf16) {
  Graph graph;
  const Tensor x = graph.input("x", f32, {5, 32});
  const auto layer = [&](const char* name, int64_t width) {
    const Tensor y = nn::linear(graph.root() / name, x, width);
    graph.output(name, y);
    return y;
  };
  const Tensor hidden = concat({layer("plain", 16), layer("odd", 24), layer("region", 16)}, 1);
  graph.output("last", nn::linear(graph.root() / "last", hidden, 16));
  layer("head", 16);

  const Values values = randomValues(elementCount(x.shape()), 1);
  const auto predict = [&](DType precision) {
    Trainer trainer(compile(graph, onTestDevice({.precision = precision, .fp32 = {"region"}})));
    return trainer.predict({{"x", values}});
  };
  const auto narrow = predict(fp8);
  const auto half = predict(bf16);
  EXPECT_FALSE(sameBits(narrow.at("plain"), half.at("plain")));
  EXPECT_TRUE(near(narrow.at("plain"), half.at("plain"), unitRoundoff(fp8)));
  for (const char* name : {"odd", "region", "head"})
    EXPECT_TRUE(sameBits(narrow.at(name), half.at(name))) << name;
}

TEST(Fp8Linear, BlameLooksPastTheScalesToTheFault) {
  Graph graph;
  const Tensor large = exp(nn::linear(graph.root() / "in", graph.input("x", f32, {4, 16}), 16));
  const Tensor hidden = nn::linear(graph.root() / "hidden", large, 16);
  graph.minimize(sum(nn::linear(graph.root() / "head", hidden, 16)), SGD{});
  Trainer trainer(compile(graph, onTestDevice({.precision = fp8})));
  const Values x(64, 1e4);
  const std::vector<Batch> batches = {{{"x", x}}};
  const StepResult result = trainer.accumulate(batches);
  EXPECT_EQ(blame(Replay::skipped(trainer, result, batches), {.findCure = false}).value().op,
            "exp");
}

TEST(Fp8Linear, OnlyE4m3NamesThePrecisionAndNoTensorHasIt) {
  Graph graph;
  EXPECT_TRUE(mentions(errorOf([&] { graph.input("x", fp8, {4}); }), {"no e4m3 tensors"}));
  graph.output("y", graph.input("y", f32, {4}) + 1);
  EXPECT_TRUE(mentions(errorOf([&] { compile(graph, {.precision = DType::e5m2}); }), {"or fp8"}));
}

} // namespace
} // namespace ingot::test
