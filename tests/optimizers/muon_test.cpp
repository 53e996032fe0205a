#include "tests/optimizers/patterns.h"
#include "tests/support/fixture.h"
#include "tests/support/scratch_folder.h"

namespace ingot::test {
namespace {

void expectPyTorchsChanges(const Muon& muon, const std::string& folder) {
  const Fixture fixture("optimizer_reference");
  Trainer trainer = transformer(muon);
  const Weights first = weightsOf(trainer);
  trainTransformer(trainer, kSteps);
  // Each of the iteration's 15 products rounds, and the quintic's slope amplifies an error.
  const double bound = muon.precision == bf16 ? tolerance(bf16, {.roundings = 15})
                                              : tolerance(f32, {.roundings = 4096, .terms = 48});
  const std::string prefix = folder + "/";
  ASSERT_EQ(fixture.list(folder).size(), first.size());
  for (const auto& [path, last] : weightsOf(trainer))
    EXPECT_TRUE(near(difference(last, first.at(path)), fixture.read(prefix + path), bound)) << path;
}

TEST(Muon, FollowsPyTorch) {
  expectPyTorchsChanges({.rate = 0.02, .clip = 0.5, .adamWRateScale = 0.5}, "muon/bf16");
}

TEST(Muon, FollowsPyTorchsFormulaInF32) { expectPyTorchsChanges(kPlainMuon, "muon/f32"); }

TEST(Muon, KeepsItsBitsAcrossAResumeAndUnderAnyPlan) {
  const Muon muon = {.rate = 0.02, .clip = 0.5};
  Trainer whole = transformer(muon, {.precision = f16});
  whole.setHyperparameter("loss_scale", 256);
  trainTransformer(whole, 2, 2);
  const ScratchFolder folder;
  whole.save(folder.path() / "checkpoint");
  const Weights saved = weightsOf(whole);
  trainTransformer(whole, 2, 2);
  EXPECT_FALSE(sameBits(saved, weightsOf(whole)));

  Trainer resumed =
      transformer(muon, {.precision = f16,
                         .recompute = Recompute::full,
                         .offload = {.optimizer = isOnGpu(), .gradients = isOnGpu()}});
  resumed.load(folder.path() / "checkpoint");
  trainTransformer(resumed, 2, 2);
  EXPECT_TRUE(sameBits(weightsOf(resumed), weightsOf(whole)));
}

TEST(Muon, ItsOwnRoundingsPassTheCheckOfThePasses) {
  Graph g;
  const Tensor h = nn::linear(g.root() / "hidden", g.input("x", f32, {2, 4}), 4);
  g.minimize(sum(nn::linear(g.root() / "head", tanh(h), 1)), Muon{});
  for (const DType precision : {f32, f16})
    EXPECT_NO_THROW(compile(g, {.precision = precision, .cache = false, .verifyPasses = true}));
}

TEST(Muon, AKernelInPyTorchsLayoutChangesAlike) {
  const auto changed = [](bool hasOutputsFirst) {
    Graph g;
    const Scope s = g.root();
    const Tensor kernel =
        s.parameter("kernel", hasOutputsFirst ? Shape{5, 4, 3} : Shape{3, 4, 5}, init::zeros());
    const Tensor filter = hasOutputsFirst ? transpose(kernel, 0, 2) : kernel;
    const Tensor h = convolution(normal(s / "x", {2, 9, 4}), filter);
    g.output("filter", filter);
    g.minimize(sum(matmul(h * normal(s / "y", h.shape()), normal(s / "head", {5, 2}))),
               Muon{.rate = 1, .precision = f32});
    Trainer trainer(compile(g));
    trainer.step({});
    return trainer.predict({}).at("filter");
  };
  EXPECT_TRUE(
      near(changed(true), changed(false), tolerance(f32, {.roundings = 4096, .terms = 48})));
}

TEST(Muon, ARuleSeesWhatTheLossDoesWithEachWeight) {
  Graph g;
  const Scope s = g.root();
  Tensor h = nn::embedding(s / "tied", g.input("ids", i32, {2, 4}), 11, 8) +
             nn::embedding(s / "kinds", g.input("kinds", i32, {2, 4}), 3, 8) +
             s.parameter("positions", {4, 8}, init::zeros());
  h = nn::conv(s / "conv", h, 8, {.bias = false});
  h = nn::selfAttention(s / "attn", h, {.heads = 2, .kvHeads = 1, .linearBias = false});
  const Tensor loss = mean(square(nn::linear(h, g.parameter("tied/weight")))) +
                      sum(square(g.parameter("attn/out/weight")));
  std::map<std::string, WeightUse> uses;
  std::map<std::string, Shape> segments;
  g.minimize(loss, Optimizer{[&](Update& update) {
               uses[update.path] = update.use;
               segments[update.path] = update.segments;
               return update.weight;
             }});
  EXPECT_EQ(uses, (std::map<std::string, WeightUse>{{"attn/out/weight", WeightUse::matrix},
                                                    {"attn/qkv/weight", WeightUse::matrix},
                                                    {"conv/weight", WeightUse::kernel},
                                                    {"kinds/weight", WeightUse::table},
                                                    {"positions", WeightUse::other},
                                                    {"tied/weight", WeightUse::head}}));
  EXPECT_EQ(segments["attn/qkv/weight"], (Shape{8, 4, 4}));
  EXPECT_EQ(segments["attn/out/weight"], Shape{8});
}

TEST(Muon, OrthogonalisesEachExpertAndEachKernel) {
  Graph g;
  const Scope s = g.root();
  const Experts experts =
      stackExperts(s / "experts", 2, {16, 4}, [](const Scope& own, const Tensor& x) {
        return tanh(nn::linear(own, x, 4, {.bias = false}));
      });
  const Tensor h = nn::conv(s / "conv", experts(g.input("x", f32, {2, 16, 4})), 4);
  g.minimize(mean(square(nn::linear(s / "head", tanh(h), 8) - 1)),
             Muon{.rate = 1, .weightDecay = 0, .scale = MuonScale::original, .iterations = 12});
  Trainer trainer(compile(g, onTestDevice()));
  const Weights first = weightsOf(trainer);
  trainer.step({{"x", waves(0, 1, 128)}});

  // Each of the four singular values ends between 0.68 and 1.14.
  const auto expectOrthogonal = [](std::span<const float> change) {
    EXPECT_GT(norm(change), 2 * 0.65);
    EXPECT_LT(norm(change), 2 * 1.2);
  };
  const Values stacked = difference(trainer.get("experts/weight"), first.at("experts/weight"));
  expectOrthogonal(std::span(stacked).first(16));
  expectOrthogonal(std::span(stacked).last(16));
  expectOrthogonal(difference(trainer.get("conv/weight"), first.at("conv/weight")));
}

TEST(Muon, RefusesBadSettings) {
  const auto refusal = [](const Muon& muon) { return errorOf([&] { (void)Optimizer(muon); }); };
  EXPECT_TRUE(mentions(refusal({.momentum = 1}), {"Muon's momentum"}));
  EXPECT_TRUE(mentions(refusal({.iterations = 0}), {"iterations"}));
  EXPECT_TRUE(mentions(refusal({.precision = f16}), {"bf16 or f32"}));
}

TEST(LongMuon, EveryPassAndKernelAgreesWithTheInterpreter) {
  EXPECT_NO_THROW(transformer(Muon{}, {.precision = bf16, .verifyPasses = true}));
}

} // namespace
} // namespace ingot::test
