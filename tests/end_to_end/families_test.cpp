// What the families on Llama's decoder add to it. pretrained_test.cpp holds their results against
// those of transformers.

#include "tests/conformance/small_zoo.h"
#include "tests/runtime/scratch_files.h"
#include "tests/support/probe.h"

#include <nlohmann/json.hpp>

namespace ingot::test {
namespace {

using models::LlamaConfig;
using models::ZooModel;

LlamaConfig small(std::string_view preset, const Metadata& settings = {}) {
  auto config = smallModel(preset).config<LlamaConfig>();
  config.initStd = 0.3;
  for (const auto& [key, value] : settings)
    config.set(key, value);
  return config;
}

Ids someTokens(int64_t count) {
  Ids ids(count);
  for (int64_t i = 0; i < count; ++i)
    ids[i] = static_cast<int32_t>(((7 * i * i) + i + 3) % 19);
  return ids;
}

Trainer trainerOf(const LlamaConfig& config, int64_t time, const CompileOptions& options) {
  Graph graph;
  const Tensor logits =
      models::llama(graph.root(), graph.input("ids", i32, {1, time}), config).logits;
  graph.minimize(crossEntropy(logits, graph.input("labels", i32, {1, time})), SGD{.rate = 0});
  return Trainer(compile(graph, options), {.threads = 1});
}

TEST(Families, HaveThePublishedNumbersOfParameters) {
  const std::map<std::string_view, double> published = {
      {"qwen3-0.6b", 596'049'920},  {"qwen3-30b-a3b", 30'532'122'624},
      {"gemma2-2b", 2'614'341'888}, {"gemma3-1b", 999'885'952},
      {"phi3-mini", 3'821'079'552}, {"mixtral-8x7b", 46'702'792'704}};
  for (const auto& [preset, parameters] : published)
    EXPECT_EQ(ZooModel(preset).size().parameters, parameters) << preset;
}

TEST(Families, AreCountedRightlyIfOnlySomeLayersHaveExperts) {
  const auto count = [](const char* pattern) {
    ZooModel model("mixtral-tiny");
    model.set("layers", "4");
    model.set("expert_layers", pattern);
    return model.size().parameters;
  };
  EXPECT_EQ(count("01"), count("1100"));
  EXPECT_EQ(count("01") + count("10"), count("1") + count("0"));
}

// The first document is within the original context of 5, and the second beyond it.
TEST(Families, APackedDocumentHasTheLogitsThatItHasAlone) {
  const Metadata longRope = {{"layers", "1"},
                             {"rope_scaling", "longrope"},
                             {"rope_original_seq", "5"},
                             {"rope_short_factors", "1,2,3"},
                             {"rope_long_factors", "4,7,9"}};
  const Metadata dynamic = {
      {"rope_scaling", "dynamic"}, {"rope_original_seq", "5"}, {"rope_factor", "4"}};
  const Metadata experts = {{"layers", "1"}, {"qk_norm", "true"}};
  const Ids ids = someTokens(11);
  const Ids documents = {0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1};
  for (const LlamaConfig& config : {small("phi3-tiny", longRope), small("gemma2-tiny", dynamic),
                                    small("mixtral-tiny", experts)}) {
    Graph graph;
    const Tensor all = graph.input("ids", i32, {1, 11});
    graph.output(
        "packed",
        models::llama(graph.root(), all, graph.input("documents", i32, {1, 11}), config).logits);
    const auto alone = [&](const char* name, int64_t start, int64_t stop) {
      return models::llama(graph.root().reuse(name), slice(all, 1, start, stop), config).logits;
    };
    graph.output("alone", concat({alone("first", 0, 4), alone("second", 4, 11)}, 1));
    Trainer trainer(compile(graph, onTestDevice()), {.threads = 1});
    const Outputs outputs = trainer.predict({{"ids", ids}, {"documents", documents}});
    EXPECT_LE(relativeError(outputs.at("packed"), outputs.at("alone")),
              tolerance(f32, {.roundings = 30, .terms = 24}));
  }
}

TEST(Families, CappedLogitsAreNeverHeldWhole) {
  constexpr int64_t kTime = 4096;
  constexpr int64_t kVocab = 256000;
  LlamaConfig config = small("gemma2-tiny", {{"layers", "1"}});
  config.vocab = kVocab;
  Graph graph;
  const Tensor logits =
      models::llama(graph.root(), graph.input("ids", i32, {2, kTime}), config).logits;
  graph.minimize(crossEntropy(logits, graph.input("labels", i32, {2, kTime})), SGD{});
  const Plan plan = compile(graph, onTestDevice({.precision = bf16})).plan({.threads = 1});
  EXPECT_LT(plan.activationBytes, 2 * kTime * kVocab * sizeof(uint16_t));
}

TEST(Families, GemmasResidualStreamMayOutgrowF16) {
  const Ids ids = someTokens(8);
  const Batch batch = {{"ids", std::span(ids).first(7)}, {"labels", std::span(ids).subspan(1)}};
  const auto lossOf = [&](DType precision, Metadata settings) {
    settings["layers"] = "1";
    Trainer trainer =
        trainerOf(small("gemma3-tiny", settings), 7, onTestDevice({.precision = precision}));
    trainer.set("block/0/mlp_norm/gain", Values(16, 60000));
    return trainer.evaluate(batch).loss;
  };
  EXPECT_NEAR(lossOf(f16, {}), lossOf(f32, {}), 0.002);
  EXPECT_FALSE(std::isfinite(lossOf(f16, {{"fp32_residuals", "false"}})));
}

TEST(Families, JitterChangesTrainingAlone) {
  const Ids ids = someTokens(8);
  const Batch batch = {{"ids", std::span(ids).first(7)}, {"labels", std::span(ids).subspan(1)}};
  Trainer calm = trainerOf(small("mixtral-tiny", {{"layers", "1"}}), 7, onTestDevice());
  Trainer noisy = trainerOf(small("mixtral-tiny", {{"layers", "1"}, {"router_jitter", "0.01"}}), 7,
                            onTestDevice());
  const float loss = calm.evaluate(batch).loss;
  EXPECT_EQ(noisy.evaluate(batch).loss, loss);
  const float change = std::abs(noisy.step(batch).loss - loss);
  EXPECT_GT(change, 1e-6);
  EXPECT_LT(change, 0.1);
}

TEST(LongFamilies, PublishedHeadSizesGiveTheResultsOfTheCpuInF32) {
  const Ids ids = someTokens(71);
  const Batch batch = {{"ids", std::span(ids).first(70)}, {"labels", std::span(ids).subspan(1)}};
  for (const auto& [preset, size] :
       {std::pair("phi3-tiny", "96"), {"qwen3-tiny", "128"}, {"gemma2-tiny", "256"}}) {
    const LlamaConfig config = small(preset, {{"head_size", size}, {"kv_heads", "1"}});
    Trainer exact = trainerOf(config, 70, {});
    const StepResult expected = exact.step(batch);
    for (const DType precision : {f32, bf16}) {
      Trainer trainer = trainerOf(config, 70, onTestDevice({.precision = precision}));
      trainer.copyParameters(exact);
      const double bound = tolerance(precision, {.roundings = 32, .terms = 256});
      EXPECT_TRUE(near({trainer.step(batch).loss}, {expected.loss}, bound)) << preset;
      const std::string path = "block/0/attn/qkv/weight";
      EXPECT_LE(relativeError(trainer.gradient(path), exact.gradient(path)), bound) << preset;
    }
  }
}

class FamilyExport : public testing::Test {
protected:
  /// Its config.json.
  nlohmann::json exported(std::string_view preset, const Metadata& settings = {}) {
    ZooModel model = smallModel(preset);
    for (const auto& [key, value] : settings)
      model.set(key, value);
    Graph graph;
    graph.output("logits", model.declare(graph).output);
    const std::string name = std::to_string(++count_);
    Trainer(compile(graph), {.threads = 1}).save(scratch_ / ("run" + name));
    model.exportTo(scratch_ / name, scratch_ / ("run" + name));
    checkPretrainedWeights(scratch_ / name);
    return nlohmann::json::parse(scratch_.read(name + "/config.json"));
  }

private:
  ScratchFiles scratch_;
  int count_ = 0;
};

TEST_F(FamilyExport, HasTheTypeThatItsSettingsNeed) {
  EXPECT_EQ(exported("mistral-tiny", {{"window_layers", "01"}}).at("model_type"), "ministral");
  EXPECT_EQ(exported("gemma3-tiny").at("model_type"), "gemma3_text");
  EXPECT_EQ(exported("qwen3-tiny").at("architectures"), nlohmann::json{"Qwen3ForCausalLM"});
  const nlohmann::json mixture =
      exported("qwen3-tiny", {{"experts", "2"}, {"expert_layers", "10"}});
  EXPECT_EQ(mixture.at("model_type"), "qwen3_moe");
  EXPECT_EQ(mixture.at("mlp_only_layers"), nlohmann::json::array({1}));
}

TEST_F(FamilyExport, NamesASettingThatTransformersWouldLose) {
  EXPECT_TRUE(
      mentions(errorOf([&] { exported("phi3-tiny", {{"logit_softcap", "5"}, {"layers", "1"}}); }),
               {"'phi3' cannot have logit_softcap=5"}));
}

TEST(Families, RefuseSettingsThatDoNotFit) {
  const auto refusal = [](const Metadata& settings) {
    return errorOf([&] { trainerOf(small("phi3-tiny", settings), 4, {}); });
  };
  EXPECT_TRUE(mentions(refusal({{"window_layers", "12"}}), {"window_layers", "a 0 or a 1"}));
  EXPECT_TRUE(mentions(refusal({{"rope_long_factors", "1,,2"}}), {"rope_long_factors", "commas"}));
  EXPECT_TRUE(mentions(refusal({{"rope_scaling", "longrope"}}), {"3 rope_short_factors"}));
  EXPECT_TRUE(mentions(refusal({{"rope_share", "0.4"}}), {"rope_share", "8 elements"}));
  EXPECT_TRUE(mentions(refusal({{"logit_softcap", "-1"}}), {"logit_softcap", "at least 0"}));
}

} // namespace
} // namespace ingot::test
