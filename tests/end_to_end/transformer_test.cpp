// The transformer layers: PyTorch's numbers, and the same bits under recompute and across a resume.
#include "tests/runtime/scratch_files.h"
#include "tests/support/fixture.h"
#include "tests/support/probe.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

namespace ingot::test {
namespace {

struct Sizes {
  Shape input() const { return {batch, seq, width}; }

  int64_t batch, seq, width, heads, hidden;
};

constexpr Sizes kReduced{.batch = 2, .seq = 37, .width = 32, .heads = 2, .hidden = 128};
constexpr Sizes fullSize(int64_t batch) { return {batch, 2048, 768, 12, 3072}; }

/// With dropout. The loss is the sum of the outputs, and is not scaled.
Program compileLayer(const Sizes& sizes, DType precision, Recompute recompute = Recompute::none) {
  Graph g;
  const Tensor y = nn::transformerLayer(g.root() / "layer" / 0, g.input("x", f32, sizes.input()),
                                        {.heads = sizes.heads, .hidden = sizes.hidden});
  g.output("y", y);
  g.minimize(sum(y), SGD{.rate = 1e-3, .clip = 1}, {.outputs = {"y"}, .inputGradients = {"x"}});
  return compile(
      g, onTestDevice({.precision = precision, .lossScaling = false, .recompute = recompute}));
}

/// The output, the input's gradient, and every parameter with its gradient, end to end.
Values resultsOf(const Trainer& trainer) {
  Values all = trainer.output("y");
  const auto append = [&](const Values& part) { all.insert(all.end(), part.begin(), part.end()); };
  const auto appendGradient = [&](const std::string& name) {
    const Values gradient = trainer.gradient(name);
    EXPECT_TRUE(std::isfinite(norm(gradient)) && norm(gradient) > 0) << name;
    append(gradient);
  };
  appendGradient("x");
  for (const TensorInfo& parameter : trainer.program().parameters())
    appendGradient(parameter.name);
  append(allWeights(trainer));
  return all;
}

void expectSameBitsUnderRecompute(const Sizes& sizes, DType precision) {
  SCOPED_TRACE(toString(precision));
  const Values x = randomValues(elementCount(sizes.input()), 1);
  Values expected;
  uint64_t flops = 0;
  for (const Recompute level : {Recompute::none, Recompute::selective, Recompute::full}) {
    const Program program = compileLayer(sizes, precision, level);
    EXPECT_GT(program.plan().flops, std::exchange(flops, program.plan().flops));
    Trainer trainer(program, {.seed = 3});
    ASSERT_FALSE(trainer.step({{"x", x}}).skipped);
    EXPECT_NE(trainer.output("y"), trainer.predict({{"x", x}})["y"]) << "dropout is off";
    if (level == Recompute::none)
      expected = resultsOf(trainer);
    else
      EXPECT_TRUE(sameBits(resultsOf(trainer), expected));
  }
}

TEST(TransformerLayer, RecomputeChangesNoBit) { expectSameBitsUnderRecompute(kReduced, f16); }

TEST(LongTransformerLayer, RecomputeChangesNoBitInF32OrBf16) {
  for (const DType precision : {f32, bf16})
    expectSameBitsUnderRecompute(kReduced, precision);
}

TEST(LongTransformerLayer, RecomputeChangesNoBitAtFullSize) {
  for (const int64_t batch : {1, 2})
    for (const DType precision : {f32, f16, bf16})
      expectSameBitsUnderRecompute(fullSize(batch), precision);
}

/// In the environment of the second process: the folder that the first has saved into.
constexpr const char* kResumeFrom = "INGOT_TEST_RESUME_FROM";

/// Ten different micro-batches for a program.
class TenMicroBatches {
public:
  explicit TenMicroBatches(const Program& program) {
    for (auto& values : values_) {
      values = randomValues(elementCount(program.inputs().front().shape), batches_.size());
      batches_.push_back({{"x", values}});
    }
  }
  std::span<const Batch> all() const { return batches_; }

private:
  std::array<Values, 10> values_;
  std::vector<Batch> batches_;
};

std::string bytesOf(const Values& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

/// Whether this is the second process, whose work is then done.
bool finishedSavedStep() {
  const char* variable = std::getenv(kResumeFrom);
  if (!variable)
    return false;
  const std::filesystem::path folder = variable;
  Trainer trainer(Program::load(folder / "layer.ingot"));
  trainer.load(folder / "checkpoint");
  EXPECT_EQ(trainer.partialStep().value_or(PartialStep()).done, 5);
  trainer.accumulate(TenMicroBatches(trainer.program()).all());
  std::ofstream(folder / "results", std::ios::binary) << bytesOf(resultsOf(trainer));
  return true;
}

void runThisTestAgain(const std::filesystem::path& folder) {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  std::string self = "/proc/self/exe";
  std::string filter = std::string("--gtest_filter=") + test.test_suite_name() + "." + test.name();
  const std::array<char*, 3> arguments = {self.data(), filter.data(), nullptr};
  setenv(kResumeFrom, folder.c_str(), 1);
  pid_t child = 0;
  const int error = posix_spawn(&child, self.c_str(), nullptr, nullptr, arguments.data(), environ);
  unsetenv(kResumeFrom);
  ASSERT_EQ(error, 0);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

void expectSameBitsAcrossAResume(const Sizes& sizes, DType precision) {
  SCOPED_TRACE(toString(precision));
  const Program program = compileLayer(sizes, precision);
  const TenMicroBatches ten(program);
  const ScratchFiles folder;
  program.save(folder / "layer.ingot");
  Trainer stopped(program, {.seed = 3});
  stopped.advance(ten.all(), 5);
  stopped.save(folder / "checkpoint");
  runThisTestAgain(folder.path());

  Trainer unbroken(program, {.seed = 3});
  ASSERT_FALSE(unbroken.accumulate(ten.all()).skipped);
  EXPECT_TRUE(folder.read("results") == bytesOf(resultsOf(unbroken)));
}

TEST(TransformerLayer, AFreshProcessFinishesAHalfAccumulatedStep) {
  if (!finishedSavedStep())
    expectSameBitsAcrossAResume(kReduced, f16);
}

TEST(LongTransformerLayer, AFreshProcessFinishesAHalfAccumulatedStepAtFullSize) {
  if (finishedSavedStep())
    return;
  for (const int64_t batch : {1, 2})
    for (const DType precision : {f32, f16, bf16})
      expectSameBitsAcrossAResume(fullSize(batch), precision);
}

// The cases of fixtures/make_transformer_reference.py.

constexpr Sizes kOfTheFixture{.batch = 2, .seq = 7, .width = 12, .heads = 2, .hidden = 20};
constexpr int64_t kKeys = 5;

Tensor striped(const Scope& scope, int64_t queries, int64_t keys) {
  Ids thirds(queries * keys);
  for (size_t i = 0; i < thirds.size(); ++i)
    thirds[i] = static_cast<int32_t>(i % 3);
  return scope.constant({queries, keys}, thirds) != 0;
}

Tensor buildCase(const std::string& name, const Scope& scope, const Tensor& x, const Sizes& sizes,
                 const Fixture& fixture) {
  if (name == "linear")
    return nn::linear(scope / "linear", x, sizes.hidden);
  if (name == "norm_linear")
    return nn::layerNormLinear(scope, x, sizes.hidden).output;
  if (name == "norm_mlp")
    return nn::layerNormMlp(scope / "mlp", x, sizes.hidden).output;
  nn::TransformerOptions options{
      .heads = sizes.heads, .hidden = sizes.hidden, .hiddenDropout = 0, .attentionDropout = 0};
  if (name == "encoder") {
    options.causal = false;
    options.mask = striped(scope, sizes.seq, sizes.seq);
    options.headSize = 4;
    options.qkv = nn::QkvLayout::interleaved;
    options.norm.zeroCenteredGain = true;
    options.outputNorm = true;
  } else if (name == "decoder") {
    options.context =
        scope.constant({sizes.batch, kKeys, sizes.width + 4}, fixture.read("context"));
    options.contextMask = striped(scope, sizes.seq, kKeys);
    options.qkv = nn::QkvLayout::split;
    options.residualAfterNorm = true;
  }
  return nn::transformerLayer(scope, x, options);
}

void expectCaseAsInPyTorch(const Fixture& fixture, const std::string& name, Probe& probe,
                           double bound) {
  SCOPED_TRACE(name);
  EXPECT_LE(relativeError(probe.value(name), fixture.read(name + "/y")), bound);
  const std::string own = name + "/";
  const std::string gradients = name + "/gradients/";
  double globalNorm = 0;
  for (const std::string& path : fixture.list(name + "/weights"))
    globalNorm = std::hypot(globalNorm, norm(fixture.read(gradients + path)));
  for (const std::string& path : fixture.list(name + "/gradients"))
    EXPECT_LE(gradientError(probe.gradient(own + path), fixture.read(gradients + path), globalNorm),
              bound)
        << path;
}

void expectAsInPyTorch(const Fixture& fixture, const Sizes& sizes, DType precision,
                       const std::vector<std::string>& cases) {
  SCOPED_TRACE(toString(precision));
  Probe probe;
  for (const std::string& name : cases) {
    const Tensor x = probe.variable(name + "/x", sizes.input(), fixture.read("x"));
    const Tensor y = buildCase(name, probe.root() / name, x, sizes, fixture);
    Values upstream(elementCount(y.shape()));
    for (size_t i = 0; i < upstream.size(); ++i)
      upstream[i] = static_cast<float>(std::cos(static_cast<double>(i)));
    probe.watch(name, y, upstream);
    EXPECT_EQ(probe.graph().parameterPaths(name).size(), fixture.list(name + "/gradients").size());
  }
  probe.run(precision);
  for (const std::string& name : cases) {
    const std::string own = name + "/";
    const std::string weights = name + "/weights/";
    for (const std::string& path : fixture.list(name + "/weights"))
      probe.trainer().set(own + path, fixture.read(weights + path));
  }
  ASSERT_FALSE(probe.trainer().step({}).skipped);

  const int64_t terms = std::max(sizes.hidden, sizes.batch * sizes.seq);
  const double bound =
      tolerance(precision, {.roundings = precision == f32 ? 64 : 9, .terms = terms});
  ASSERT_LE(bound, precision == f32 ? 5e-3 : 5e-2);
  for (const std::string& name : cases)
    expectCaseAsInPyTorch(fixture, name, probe, bound);
}

const std::vector<std::string> kPlainCases = {"linear", "norm_linear", "norm_mlp", "layer"};

TEST(TransformerLayer, EveryOptionMatchesPyTorch) {
  expectAsInPyTorch(Fixture("transformer_reference"), kOfTheFixture, f32,
                    {"linear", "norm_linear", "norm_mlp", "layer", "encoder", "decoder"});
}

TEST(TransformerLayer, MatchesPyTorchInSixteenBits) {
  for (const DType precision : {bf16, f16})
    expectAsInPyTorch(Fixture("transformer_reference"), kOfTheFixture, precision, kPlainCases);
}

// Run by full_size_reference.py, which first has PyTorch write the file.
TEST(TransformerLayer, DISABLED_MatchesPyTorchAtFullSizeToo) {
  const char* file = std::getenv("INGOT_FULL_REFERENCE");
  ASSERT_NE(file, nullptr);
  const Fixture fixture(file);
  for (const DType precision : {f32, bf16, f16})
    expectAsInPyTorch(fixture, fullSize(1), precision, kPlainCases);
}

TEST(TransformerLayer, StartsWithScaledOutputsAndDropsWholeBranchesOfASequence) {
  constexpr int64_t kBatch = 2000;
  constexpr int64_t kWidth = 16;
  Graph g;
  const Tensor y = nn::transformerLayer(
      g.root(), g.root().full({kBatch, 2, kWidth}, 0),
      {.layers = 8, .hiddenDropout = 0, .attentionDropout = 0, .dropPath = 0.5});
  g.output("y", y);
  g.minimize(sum(y), SGD{.rate = 0}, {.parameters = {"mlp/down/bias"}, .outputs = {"y"}});
  Trainer trainer(compile(g, onTestDevice()));
  for (const auto& [path, deviation] :
       std::map<std::string, double>{{"attn/qkv/weight", 0.023},
                                     {"attn/out/weight", 0.023 / 4},
                                     {"mlp/up/weight", 0.023},
                                     {"mlp/down/weight", 0.023 / 4}}) {
    const Values weight = trainer.get(path);
    EXPECT_NEAR(norm(weight) / std::sqrt(weight.size()), deviation,
                samplingTolerance(deviation, std::ssize(weight)));
  }

  // On zeros each branch gives its last bias, so the output tells which branches ran.
  trainer.set("attn/out/bias", Values(kWidth, 1));
  trainer.set("mlp/down/bias", Values(kWidth, 10));
  trainer.step({});
  const Values trained = trainer.output("y");
  for (size_t i = 0; i < trained.size(); ++i)
    ASSERT_EQ(trained[i], trained[i - (i % (2 * kWidth))]);
  for (const float outcome : {0.0F, 2.0F, 20.0F, 22.0F})
    EXPECT_NEAR(static_cast<double>(std::ranges::count(trained, outcome)) / trained.size(), 0.25,
                samplingTolerance(0.44, kBatch));
  EXPECT_EQ(trainer.predict({})["y"], Values(trained.size(), 11));
}

TEST(TransformerLayer, NamesABadOption) {
  const auto errorWith = [](const nn::TransformerOptions& options) {
    Graph g;
    return errorOf([&] { nn::transformerLayer(g.root(), g.input("x", f32, {1, 2, 6}), options); });
  };
  EXPECT_TRUE(mentions(errorWith({.heads = 4}), {"transformer_test.cpp", "headSize", "[1,2,6]"}));
  EXPECT_EQ(errorWith({.heads = 4, .headSize = 2}), "");
  EXPECT_TRUE(mentions(errorWith({.heads = 0}), {"transformerLayer needs heads"}));
  EXPECT_TRUE(mentions(errorWith({.dropPath = 1}), {"dropPath"}));
}

} // namespace
} // namespace ingot::test
