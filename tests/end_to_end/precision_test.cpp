// Mixed precision: what is rounded to 16 bits, and what must never be.
#include "tests/support/probe.h"
#include "tests/support/scratch_folder.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>

namespace ingot::test {
namespace {

using Names = std::vector<std::string>;

/// Exact in f32, and 1 in either 16-bit format.
constexpr float kJustAboveOne = 1 + 0x1p-14F;

/// The prediction entry point as the precision pass leaves it.
class PredictionIr {
public:
  explicit PredictionIr(const std::filesystem::path& dumps) {
    for (const auto& entry : std::filesystem::directory_iterator(dumps))
      if (entry.path().string().ends_with("-precision.mlir"))
        read(std::ifstream(entry.path()));
  }

  const std::string& signature() const { return lines_.at(0); }

  /// The lines of the ops that the layer at `path` made, in order.
  Names opsOf(const std::string& path) const {
    Names ops;
    for (const std::string& line : lines_)
      if (line.find("loc(\"" + path + "\"(") != std::string::npos)
        ops.push_back(line);
    return ops;
  }

private:
  void read(std::ifstream file) {
    bool inside = false;
    for (std::string line; std::getline(file, line);) {
      if (mentions(line, {"func.func"}))
        inside = mentions(line, {"$predict"});
      else if (line.starts_with("  }"))
        inside = false;
      if (inside)
        lines_.push_back(line);
    }
  }

  Names lines_;
};

bool anyMentions(const Names& lines, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(lines,
                             [&](const auto& line) -> bool { return mentions(line, parts); });
}

TEST(Fp32Regions, TheFirstNormOfAnF16LayerWorksInFp32AndHandsOnF16) {
  Graph g;
  const Tensor y =
      nn::internLmLayer(g.root(), g.input("x", f32, {1, 1, 16}),
                        {.heads = 2, .mlpRatio = 2, .epsilon = 1e-5, .fp32Norm1 = true});
  g.output("y", y);
  g.minimize(mean(y), AdamW{});
  const ScratchFolder dumps;
  Trainer trainer(compile(g, onTestDevice({.precision = f16, .dumpIr = dumps.path()})));

  const PredictionIr ir(dumps.path());
  Names island = ir.opsOf("norm1");
  ASSERT_FALSE(island.empty());
  EXPECT_TRUE(mentions(island.back(), {"ingot.cast", "tensor<1x1x16xf32> -> tensor<1x1x16xf16>"}));
  island.pop_back();
  EXPECT_TRUE(anyMentions(island, {"ingot.read", "norm1/gain", "tensor<16xf32>"}));
  EXPECT_FALSE(anyMentions(island, {"f16>"}));
  // The other norm's gain is rounded, like every parameter outside a region.
  EXPECT_TRUE(anyMentions(ir.opsOf("norm2"), {"tensor<16xf32> -> tensor<16xf16>"}));
  EXPECT_TRUE(anyMentions(ir.opsOf("attn/qkv"), {"ingot.matmul", "-> tensor<1x48xf16>"}));
  EXPECT_TRUE(mentions(ir.signature(), {"-> (tensor<1x1x16xf32>"}));

  EXPECT_FALSE(trainer.step({{"x", randomValues(16, 1)}}).skipped);
  for (const std::string& path : g.parameterPaths())
    EXPECT_GT(norm(trainer.gradient(path)), 0) << path;
}

TEST(Fp32Regions, FormAParameterGroupOfTheirOwn) {
  Graph g;
  const Tensor hidden =
      nn::linear(g.root() / "narrow", g.input("x", f32, {2, 4}), 1, {.bias = false});
  const Tensor y = fp32([&] { return nn::linear(g.root() / "wide", hidden, 4, {.bias = false}); });
  g.minimize(sum(y), AdamW{.weightDecay = 0.05});

  std::vector<GroupInfo> groups = compile(g, onTestDevice({.precision = f16})).groups();
  std::ranges::sort(groups, {}, &GroupInfo::name);
  ASSERT_EQ(groups.size(), 2);
  EXPECT_EQ(groups[0].name, "default");
  EXPECT_EQ(groups[0].parameters, Names{"narrow/weight"});
  EXPECT_EQ(groups[1].name, "fp32");
  EXPECT_EQ(groups[1].parameters, Names{"wide/weight"});
  for (const GroupInfo& group : groups)
    EXPECT_FLOAT_EQ(group.weightDecay, 0.05F);
}

TEST(Fp32Regions, KeepWeightsAndProductsExactAndRoundOnlyTheirFloatingOutputs) {
  Probe probe;
  const Tensor one = probe.variable("one", {1, 1}, {1});
  const auto timesWeight = [&](const char* name) {
    return nn::linear(one, probe.variable(name, {1, 1}, {kJustAboveOne}));
  };
  const auto [excess, product, integer] = fp32([&] {
    const Tensor exact = timesWeight("inside");
    return std::tuple(exact - 1, exact, cast(exact * 0x1p14, i32));
  });
  probe.watch("excess", excess);
  probe.watch("returned", product);
  probe.watch("roundedExcess", product - 1);
  probe.watch("integer", integer);
  probe.watch("plainExcess", timesWeight("outside") - 1);
  probe.run(f16);

  EXPECT_EQ(probe.value("excess"), Values{0x1p-14F});
  EXPECT_EQ(probe.value("roundedExcess"), Values{0});
  // What a region hands straight to the user is an fp32 output of the model.
  EXPECT_EQ(probe.value("returned"), Values{kJustAboveOne});
  EXPECT_EQ(probe.value("integer"), Values{16385});
  EXPECT_EQ(probe.value("plainExcess"), Values{0});
}

TEST(Precision, TheResidualStreamCanStayFp32) {
  // In bf16 the neighbours of 256 are 255 and 258, so adding 0.5 changes nothing.
  Graph g;
  Tensor x = nn::linear(g.input("x", f32, {1, 1}), g.root().parameter("in", {1, 1}, init::ones()));
  for (int i = 0; i < 4; ++i)
    x += nn::linear(x, (g.root() / i).parameter("weight", {1, 1}, init::constant(0x1p-9)));
  g.output("y", x);
  const auto result = [&](bool fp32Residuals) {
    Trainer trainer(compile(g, onTestDevice({.precision = bf16, .fp32Residuals = fp32Residuals})));
    return trainer.predict({{"x", Values{256}}})["y"];
  };
  EXPECT_EQ(result(false), Values{256});
  EXPECT_TRUE(near(result(true), {258}, tolerance(bf16) * 2 / 256));
}

TEST(Precision, ANormAfterResidualBlocksKeepsItsVarianceInFp32) {
  // The variance is five times the largest f16, and all three norms share one epsilon.
  Graph g;
  Tensor x = g.input("x", f32, {4, 16}) * 1000;
  for (int i = 0; i < 2; ++i)
    x += nn::linear(g.root() / i / "linear", nn::layerNorm(g.root() / i / "norm", x), 16);
  g.output("y", nn::layerNorm(g.root() / "norm", x));
  const auto result = [&](DType precision) {
    Trainer trainer(compile(g, onTestDevice({.precision = precision})));
    return trainer.predict({{"x", randomValues(64, 1)}})["y"];
  };
  EXPECT_TRUE(near(result(f16), result(f32), tolerance(f16, {.roundings = 2, .terms = 16})));
}

TEST(Precision, OtherArithmeticReadsAProductsOperandUnrounded) {
  // exp(-20) is zero in f16.
  Probe probe;
  const Tensor p = exp(probe.variable("x", {1, 2}, {0, -20}));
  probe.watch("mixed", matmul(p, probe.variable("values", {2, 1}, {2, 0})));
  probe.watch("log", log(p));
  probe.run(f16);
  EXPECT_TRUE(near(probe.value("log"), {0, -20}, tolerance(f32)));
  EXPECT_TRUE(near(probe.gradient("x"), {3, 1}, tolerance(f32)));
}

TEST(Precision, TheGradientOfAWeightThatIsBroadcastOverABatchStaysFp32) {
  // Each of the two products is 257, which bf16 lacks.
  Probe probe;
  const Tensor x = probe.root().constant({2, 1, 2}, Values{256, 1, 256, 1});
  probe.watch("y", matmul(broadcast(probe.variable("weight", {1, 1}, {1}), {2, 1, 1}), x));
  probe.run(bf16);
  EXPECT_EQ(probe.gradient("weight"), Values{514});
}

TEST(Precision, AnEvaluationKeepsItsLogitsInFp32) {
  // The logits are -100 and -100.25, which is -100 in bf16.
  Graph g;
  const Tensor weight = g.root().parameter("weight", {2, 1}, startAt({-100, -100}));
  const Tensor bias = g.root().parameter("bias", {2}, startAt({0, -0.25}));
  const Tensor logits = nn::linear(g.input("x", f32, {1, 1}), weight, bias);
  g.minimize(crossEntropy(logits, g.input("labels", i32, {1})), SGD{});
  Trainer trainer(compile(g, onTestDevice({.precision = bf16})));
  EXPECT_TRUE(near({trainer.evaluate({{"x", Values{1}}, {"labels", Ids{0}}}).loss},
                   {std::log1p(std::exp(-0.25))}, tolerance(f32, {.roundings = 4})));
}

TEST(Precision, ABiasIsAddedBeforeTheResultIsRounded) {
  // Rounding 257 first would give 256, and so would rounding again after the bias.
  Probe probe;
  probe.watch("y", nn::linear(probe.variable("x", {1, 2}, {256, 1}),
                              probe.variable("weight", {1, 2}, {1, 1}),
                              probe.variable("bias", {1}, {1})));
  probe.run(bf16);
  EXPECT_EQ(probe.value("y"), Values{258});
}

TEST(Precision, UpdatesTooSmallForSixteenBitsAddUpInTheMasterWeights) {
  Graph g;
  const Tensor weight = g.root().parameter("weight", {1, 1}, init::ones());
  g.minimize(-sum(nn::linear(g.root().full({1, 1}, 1), weight)), SGD{.rate = 0x1p-10});
  Trainer trainer(compile(g, onTestDevice({.precision = bf16})));
  for (int step = 0; step < 8; ++step)
    EXPECT_EQ(trainer.step({}).loss, step <= 4 ? -1 : -1 - 0x1p-7) << step;
  EXPECT_EQ(trainer.get("weight"), Values{1 + 0x1p-7F});
}

void expectRotaryAngles(DType precision, const Ids& positions) {
  // Each head is {1, 1, 0, 0}, so it turns into the cosines and then the sines of its two angles.
  const auto time = static_cast<int64_t>(positions.size());
  Graph g;
  const Tensor head = g.root().parameter("head", {4}, startAt({1, 1, 0, 0}));
  const Tensor y = nn::rotary(g.root(), broadcast(head, {1, time, 1, 4}),
                              {.positions = g.input("positions", i32, {time})});
  g.output("y", y);
  g.minimize(sum(y), SGD{}, {.outputs = {"y"}});
  Trainer trainer(compile(g, onTestDevice({.precision = precision, .lossScaling = false})));
  trainer.step({{"positions", positions}});

  Doubles expected;
  for (const double position : positions)
    expected.insert(expected.end(), {std::cos(position), std::cos(position / 100),
                                     std::sin(position), std::sin(position / 100)});
  EXPECT_TRUE(near(trainer.output("y"), expected, tolerance(precision)));
}

TEST(Precision, RotaryAnglesComeFromFp32) {
  expectRotaryAngles(f16, {1857, 2049});
  expectRotaryAngles(bf16, {256, 257});
}

TEST(Precision, AThousandUsesOfOneTokenAddUpInBf16) {
  Probe probe;
  const Tensor ids = probe.root().full({1000}, 1, i32);
  const Tensor rows = nn::embedding(probe.root() / "tokens", ids, 2, 1);
  probe.watch("y", nn::linear(rows, probe.variable("weight", {1, 1}, {1})));
  probe.run(bf16);
  EXPECT_EQ(probe.gradient("tokens/weight"), (Values{0, 1000}));
}

TEST(Precision, AdamMovesNothingOnAZeroGradientInF16) {
  // An epsilon of 1e-8 is zero in f16, and the update would be 0 / 0.
  Graph g;
  const Tensor y = nn::linear(g.root(), g.input("x", f32, {2, 3}), 3, {.bias = false});
  g.minimize(mean(y), AdamW{.rate = 1, .epsilon = 1e-8, .weightDecay = 0});
  Trainer trainer(compile(g, onTestDevice({.precision = f16})));
  const Values before = trainer.get("weight");
  ASSERT_FALSE(trainer.step({{"x", Values(6, 0)}}).skipped);
  EXPECT_TRUE(sameBits(trainer.get("weight"), before));
}

} // namespace
} // namespace ingot::test
