// The compiler's own aids: dumps that compile on, verified passes, unshared buffers, named regions.

#include "tests/support/probe.h"
#include "tests/support/scratch_folder.h"

#include <ingot/debug.h>

#include <fstream>

namespace ingot::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using Path = std::filesystem::path;

constexpr int kVocabulary = 11;

Graph tinyGpt() {
  Graph g;
  const Tensor logits = models::gpt(
      g.root(), g.input("ids", i32, {2, 4}),
      {.layers = 1, .heads = 2, .width = 8, .vocab = kVocabulary, .seq = 4, .dropout = 0.1});
  g.minimize(crossEntropy(logits, g.input("labels", i32, {2, 4})), AdamW{.clip = 1});
  return g;
}

Graph tinyMlp() {
  Graph g;
  const Tensor table = g.root().parameter("table", {kVocabulary, 8}, init::ones());
  const Tensor x = take(table, g.input("ids", i32, {2, 4}));
  const Tensor h = tanh(nn::linear(g.root() / "block" / 0 / "up", x, 8));
  const Tensor logits = nn::linear(g.root() / "head", h, kVocabulary);
  g.minimize(crossEntropy(logits, g.input("labels", i32, {2, 4})), SGD{.rate = 0.5});
  return g;
}

/// Each step's loss and norm, and then the weights.
Values historyOf(const Program& program) {
  Trainer trainer(program, {.seed = 3, .threads = 1});
  Values history;
  train(trainer, RandomTokens(program, kVocabulary),
        {.steps = 3, .microBatches = 2, .onStep = [&](const StepReport& step) {
           history.insert(history.end(), {step.loss, step.gradNorm});
         }});
  const Values weights = allWeights(trainer);
  history.insert(history.end(), weights.begin(), weights.end());
  return history;
}

std::string textOf(const Path& file) {
  std::ifstream stream(file);
  return {std::istreambuf_iterator<char>(stream), {}};
}

std::vector<Path> dumpsIn(const Path& folder) {
  std::vector<Path> dumps;
  for (const auto& entry : std::filesystem::directory_iterator(folder))
    if (entry.path().extension() == ".mlir")
      dumps.push_back(entry.path());
  std::ranges::sort(dumps);
  return dumps;
}

/// Tries every `stride`-th dump, back from the last.
void expectDumpsGiveTheRunsBits(const Graph& graph, int stride) {
  const ScratchFolder folder;
  const Values expected = historyOf(compile(
      graph, {.precision = bf16, .dumpIr = folder.path(), .recompute = Recompute::selective}));
  const std::vector<Path> dumps = dumpsIn(folder.path());
  ASSERT_GT(dumps.size(), 10);
  for (auto i = std::ssize(dumps) - 1; i >= 0; i -= stride)
    EXPECT_TRUE(sameBits(historyOf(compileDump(dumps[i])), expected)) << dumps[i];
}

TEST(Dumps, CompileOnToTheRunsBits) { expectDumpsGiveTheRunsBits(tinyMlp(), 4); }

TEST(LongDumps, EveryOneOfAGptCompilesOnToTheRunsBits) { expectDumpsGiveTheRunsBits(tinyGpt(), 1); }

TEST(Dumps, AnEditTakesEffectOrIsRefusedAtItsLine) {
  const ScratchFolder folder;
  const Values before = historyOf(compile(tinyMlp(), {.dumpIr = folder.path()}));
  const std::string text = textOf(dumpsIn(folder.path()).front());
  const Path edited = folder.path() / "edited.txt";
  const auto replaceTanhBy = [&](const std::string& op) {
    std::ofstream(edited) << std::string(text).replace(text.find("ingot.tanh"), 10, op);
  };
  replaceTanhBy("ingot.sin");
  EXPECT_NE(historyOf(compileDump(edited)), before);
  replaceTanhBy("ingot.sine");
  EXPECT_THAT(errorOf([&] { compileDump(edited); }), ContainsRegex("edited.txt:[0-9]+: error"));
  std::ofstream(edited).flush();
  EXPECT_THAT(errorOf([&] { compileDump(edited); }), HasSubstr("holds no model's IR"));
  EXPECT_THAT(errorOf([&] { compileDump(folder.path() / "none"); }), HasSubstr("cannot read"));
}

TEST(Dumps, ShowTheModelFirstWithItsLayersAndKernels) {
  const ScratchFolder folder;
  compile(tinyMlp(), {.precision = bf16, .dumpIr = folder.path()});
  const auto isDumped = [&](const std::string& stage) {
    return std::ranges::any_of(dumpsIn(folder.path()), [&](const Path& dump) {
      return dump.native().ends_with(stage + ".mlir");
    });
  };
  EXPECT_TRUE(isDumped("precision"));
  // In f32 that pass changes nothing, and must not leave the file of the run before.
  compile(tinyMlp(), {.dumpIr = folder.path()});
  EXPECT_FALSE(isDumped("precision"));
  EXPECT_FALSE(isDumped("tensor-parallel"));

  const std::string first = textOf(dumpsIn(folder.path()).front());
  EXPECT_EQ(first.find("func.func"), first.find("func.func @\"$train/accumulate\""));
  EXPECT_LT(first.rfind("func.func"), first.find("ingot.state "));
  EXPECT_THAT(first,
              ContainsRegex(R"re(ingot.matmul [^"]* loc\("block/0/up"\("[^"]*dumps_test.cpp":)re"));

  std::istringstream last(textOf(dumpsIn(folder.path()).back()));
  int fusions = 0;
  for (std::string above, line; std::getline(last, line); above = line) {
    if (line.find(" = ingot.fusion ") == std::string::npos)
      continue;
    ++fusions;
    ASSERT_TRUE(above.starts_with("    // k")) << above;
    EXPECT_TRUE(exists(folder.path() / (above.substr(7) + ".ll"))) << above;
  }
  EXPECT_GT(fusions, 10);
}

TEST(Dumps, DrawTheLayersWithPrecisionRecomputeAndCommunication) {
  const ScratchFolder folder;
  compile(tinyMlp(), {.precision = f16,
                      .dumpIr = folder.path(),
                      .sharding = {.ranks = 2, .zero = 3},
                      .recompute = Recompute::full,
                      .fp32 = {"head"}});
  const std::string dot = textOf(folder.path() / "layers.dot");
  EXPECT_TRUE(mentions(dot, {R"(label="block/0/up\nf16, recomputed", fillcolor=lightblue)",
                             "fillcolor=orange", "all_gather", "ordered_sum"}));
}

TEST(Dumps, DrawTheLayersThatMultiplyInFp8) {
  Graph g;
  const Tensor hidden = tanh(nn::linear(g.root() / "up", g.input("x", f32, {4, 16}), 16));
  g.minimize(sum(nn::linear(g.root() / "head", hidden, 16)), SGD{});
  const ScratchFolder folder;
  compile(g, {.precision = fp8, .dumpIr = folder.path()});
  EXPECT_TRUE(mentions(
      textOf(folder.path() / "layers.dot"),
      {R"(label="up\nfp8", fillcolor=plum)", R"(label="head\nbf16", fillcolor=lightblue)"}));
}

TEST(Verification, FindsNoFaultInAnMlp) {
  EXPECT_NO_THROW(compile(tinyMlp(), onTestDevice({.precision = f16, .verifyPasses = true})));
}

TEST(LongVerification, FindsNoFaultInAGptUnderAnyPlan) {
  for (CompileOptions options : std::vector<CompileOptions>{
           {},
           {.precision = f16, .sharding = {.ranks = 2, .zero = 3}, .recompute = Recompute::full},
           {.precision = bf16,
            .sharding = {.ranks = 4, .zero = 1, .tensorParallel = 2, .sequenceParallel = true}}}) {
    options.verifyPasses = true;
    EXPECT_NO_THROW(compile(tinyGpt(), onTestDevice(options))) << toString(options.precision);
  }
}

TEST(BufferReuse, ChangesTheMemoryAndNoBit) {
  const Program shared = compile(tinyMlp(), onTestDevice());
  const Program apart = compile(tinyMlp(), onTestDevice({.bufferReuse = false}));
  EXPECT_GT(apart.plan().activationBytes, shared.plan().activationBytes);
  EXPECT_TRUE(sameBits(historyOf(apart), historyOf(shared)));
}

TEST(NamedRegions, KeepWhatTheySelectInFp32) {
  const auto history = [](const std::vector<std::string>& regions) {
    return historyOf(compile(tinyMlp(), {.precision = bf16, .fp32 = regions}));
  };
  const Values exact = historyOf(compile(tinyMlp()));
  EXPECT_TRUE(sameBits(history({"table", "block/*/up", "head"}), exact));
  EXPECT_FALSE(sameBits(history({"table", "head"}), exact));
  for (const char* region : {"block/1", "", "dumps_test.cpp:1"})
    EXPECT_THAT(errorOf([&] { history({region}); }), HasSubstr("selects nothing"));
}

} // namespace
} // namespace ingot::test
