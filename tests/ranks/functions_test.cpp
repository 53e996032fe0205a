// Named functions, further shapes and decoding under each layout, against one rank.
#include "tests/ranks/compile_once.h"
#include "tests/ranks/launch.h"
#include "tests/support/probe.h"

namespace ingot::test {
namespace {

Graph decoderOf(const char* preset) {
  models::ZooModel model(preset);
  for (const auto& [key, value] : Metadata{{"layers", "1"}, {"width", "32"}, {"vocab", "33"}})
    model.set(key, value);
  Graph g;
  model.addDecoder(g, {.context = 64, .batch = 2, .prefill = {8}});
  return g;
}

/// A prefill and then one token. Each data rank has texts of its own.
Values logitsOf(Trainer& trainer, int32_t dataRank) {
  Decoder decoder(trainer);
  std::vector<Ids> texts = {{1, 2, 3, dataRank, 5}, {dataRank, 9}};
  decoder.logits(texts);
  texts[1].push_back(32);
  const std::span<const float> logits = decoder.logits(texts);
  return {logits.begin(), logits.end()};
}

/// Returns how many bytes of state each rank holds less than one rank alone.
int64_t expectAsOnOneRank(const char* preset, const Sharding& sharding) {
  const Graph graph = decoderOf(preset);
  Trainer alone(compileOnce(graph));
  Trainer shared(compileOnce(graph, {.sharding = sharding}));
  const double bound = sharding.zero == 3 ? 0 : tolerance(f32, {.roundings = 30, .terms = 64});
  EXPECT_TRUE(near(logitsOf(shared, shared.dataRank()), logitsOf(alone, shared.dataRank()), bound));
  return alone.program().plan().parts.otherState - shared.program().plan().parts.otherState;
}

TEST(FunctionRanks, TensorParallelismSplitsTheCacheByHeads) {
  if (ranOnRanks({2}))
    return;
  // The keys and values of 2 sequences of 64 tokens, in 2 heads of 8 floats.
  constexpr double kCaches = 2 * 2 * 64 * 2 * 8 * 4;
  // Each rank also holds its own number, which takes one aligned block.
  EXPECT_NEAR(expectAsOnOneRank("llama-tiny", {.ranks = 2, .tensorParallel = 2}), kCaches / 2, 256);
}

TEST(LongFunctionRanks, DecodeUnderEveryLayout) {
  if (ranOnRanks({2}))
    return;
  expectAsOnOneRank("gpt-tiny", {.ranks = 2, .tensorParallel = 2, .sequenceParallel = true});
  expectAsOnOneRank("mistral-tiny", {.ranks = 2, .zero = 3});
  expectAsOnOneRank("moe-tiny", {.ranks = 2, .expertParallel = 2});
}

TEST(LongFunctionRanks, ShapesKeepTheBitsOfOneRank) {
  if (ranOnRanks({2}))
    return;
  Graph g;
  const auto loss = [&](const Scope& s, int64_t time) {
    const Tensor ids = g.input("ids", i32, {1, time});
    const Tensor x = nn::dropout(s / "dropout", nn::embedding(s / "tokens", ids, 7, 16), 0.25);
    return crossEntropy(nn::linear(s / "head", x, 7), ids);
  };
  g.minimize(loss(g.root(), 3), AdamW{}).addShape("short", loss(g.root().reuse("short"), 2));
  const std::vector<Ids> full = {{1, 2, 3}, {4, 5, 6}};
  const std::vector<Ids> cut = {{6, 0}, {2, 2}};
  for (const int zero : {1, 3}) {
    Trainer alone(compileOnce(g, {.precision = f16}));
    Trainer shared(compileOnce(g, {.precision = f16, .sharding = {.ranks = 2, .zero = zero}}));
    for (Trainer* trainer : {&alone, &shared})
      trainer->setHyperparameter("loss_scale", 128);
    for (const auto& [shape, ids] : {std::pair("short", cut), {"train", full}, {"short", cut}}) {
      const std::vector<Batch> both = {{{"ids", ids[0]}}, {{"ids", ids[1]}}};
      EXPECT_EQ(shared.step(both[shared.dataRank()], shape).loss,
                alone.accumulate(both, shape).loss);
    }
    EXPECT_TRUE(sameBits(shared.get("head/weight"), alone.get("head/weight")));
  }
}

} // namespace
} // namespace ingot::test
