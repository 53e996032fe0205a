// LoRA's targets and dropout, and PEFT folders in and out. fixtures/make_peft.py makes the oracle.

#include "tests/support/tolerance.h"
#include "tests/tools/tool.h"

#include <ingot/ingot.h>
#include <nlohmann/json.hpp>

namespace ingot::test {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;

const std::string kOnTokens = " --data tokens.bin --seq 16 --batch 2";
const std::string kTrain = "train --val-fraction 0 --lr 0.03 --warmup 0" + kOnTokens;

class Peft : public ToolTest {
protected:
  Peft() {
    for (const std::string name : {"gpt2", "llama", "qwen2"})
      fs::copy("fixtures/pretrained/" + name, folder / name);
    fs::copy("fixtures/peft", folder / "peft", fs::copy_options::recursive);
    folder.write("tokens.bin", {reinterpret_cast<const char*>(tokens.data()), 2 * tokens.size()});
  }

  double lossOf(const std::string& flags) const {
    return parseNumbers(succeed("eval --json " + flags + kOnTokens).out).at("loss");
  }

  Json configOf(const std::string& adapter) const {
    return Json::parse(folder.read(adapter + "/adapter_config.json"));
  }

  /// The paths of the As that these flags give the first block.
  std::vector<std::string> asOf(const std::string& name,
                                const std::vector<std::string>& targets) const {
    const models::ModelChoice choice = {.name = name, .loraRank = 2, .loraTargets = targets};
    Graph graph;
    choice.model().declare(graph);
    std::vector<std::string> paths = graph.parameterPaths("block/0");
    std::erase_if(paths, [](const std::string& path) { return !path.ends_with(kAdapterA); });
    return paths;
  }

  const Json fixture = Json::parse(std::ifstream("fixtures/peft/reference.json"));
  const std::vector<uint16_t> tokens = fixture.at("tokens");
  const Json& reference = fixture.at("cases");
  const double bound = tolerance(f32, {.roundings = 30, .terms = 24});
};

using LongPeft = Peft;

TEST_F(Peft, ItsAdaptersTrainAsTheyDoThereAndMergeAndGoBack) {
  const std::vector<int32_t> all(tokens.begin(), tokens.end());
  const Batch batch = {{"ids", std::span(all).first(32)}, {"labels", std::span(all).last(32)}};
  for (const auto& entry : reference.items()) {
    SCOPED_TRACE(entry.key());
    const fs::path adapter = folder / "peft" / entry.key();
    const fs::path base = folder / entry.value().at("base").get<std::string>();
    auto model = models::ModelChoice{base, {"dropout=0"}, "", 16, 2}.model();
    const Pretrained pretrained = readPretrained(base);
    model.lora = readAdapter(adapter, pretrained);
    Graph graph;
    const Tensor loss = model.declare(graph).loss;
    freezeAllButAdapters(graph);
    graph.minimize(loss, SGD{.rate = 0.05});
    Trainer trainer(compile(graph), {.threads = 1});
    trainer.loadWeights(adapter, {.base = base});
    for (const double expected : entry.value().at("losses"))
      EXPECT_NEAR(trainer.step(batch).loss / expected, 1, bound);

    const float trained = trainer.evaluate(batch).loss;
    const fs::path run = folder / "run";
    trainer.save(run);
    exportPretrained(pretrained, run, adapter / "out",
                     {.lora = model.lora, .adapter = true, .base = base});
    EXPECT_EQ(readAdapter(adapter / "out", pretrained).adapters, model.lora->adapters);
    trainer.step(batch);
    trainer.loadWeights(adapter / "out");
    EXPECT_EQ(trainer.evaluate(batch).loss, trained);

    exportPretrained(pretrained, adapter / "out", adapter / "merged");
    trainer.loadWeights(adapter / "merged");
    for (const Adapter& each : model.lora->adapters)
      trainer.set(each.pathOfB(), std::vector<float>(each.rows * each.rank));
    EXPECT_NEAR(trainer.evaluate(batch).loss / trained, 1, bound);
  }
}

TEST_F(Peft, EveryCommandReadsAnAdapterOverItsModel) {
  const double loss = lossOf("--model ./gpt2 --weights peft/gpt2");
  EXPECT_NEAR(loss / reference.at("gpt2").at("losses").at(0).get<double>(), 1, bound);
  EXPECT_EQ(lossOf("--weights peft/gpt2"), loss) << "the adapter names its model";
  fs::rename(folder / "gpt2", folder / "moved");
  expectRefused("eval --weights peft/gpt2" + kOnTokens, "--model DIR");

  const std::string start = " --model moved --weights peft/gpt2";
  succeed("export -o merged" + start);
  const std::string generate = "generate --prompt abc --tokens 8 --temperature 0";
  EXPECT_EQ(succeed(generate + start).out, succeed(generate + " --model merged").out);

  succeed(kTrain + start + " --set dropout=0 --steps 2 --out run --log log");
  EXPECT_NEAR(readLog("log").back().at("loss") / loss, 1, 0.5);
  EXPECT_THAT(succeed("export --adapter --weights run -o tuned").err, HasSubstr("for 'moved'"));
  const Json config = configOf("tuned");
  EXPECT_EQ(config.at("target_modules"), Json({"c_attn", "c_fc", "c_proj"}));
  EXPECT_EQ(config.at("lora_alpha"), 3);
  EXPECT_EQ(config.at("fan_in_fan_out"), true);
  EXPECT_FALSE(fs::exists(folder / "tuned/config.json"));
  EXPECT_EQ(lossOf("--weights tuned"), lossOf("--weights run"));
  EXPECT_LT(lossOf("--weights run"), loss);
}

TEST_F(Peft, TargetsAreItsNamesOrOurPaths) {
  const std::string llama = folder / "llama";
  EXPECT_EQ(asOf(llama, {}).size(), 7);
  EXPECT_EQ(asOf(llama, {"all-linear"}), asOf(llama, {}));
  EXPECT_THAT(asOf(llama, {"q_proj", "self_attn.v_proj", "block/*/mlp/up"}),
              ElementsAre("block/0/attn/qkv/q/lora_a", "block/0/attn/qkv/v/lora_a",
                          "block/0/mlp/up/lora_a"));
  EXPECT_THAT(asOf(folder / "gpt2", {"c_attn"}), ElementsAre("block/0/attn/qkv/lora_a"));
  EXPECT_THAT(asOf("vit-tiny", {"qkv/k"}), ElementsAre("block/0/attn/qkv/k/lora_a"));
  for (const std::string target : {"proj", "lm_head", "c_attn", "block/2"})
    expectRefused("plan --model llama --lora 2 --lora-targets q_proj " + target,
                  "'" + target + "' matches no linear layer");
  expectRefused("plan --model vit-tiny --lora 2 --lora-targets q_proj", "matches no linear layer");
  expectRefused("plan --model llama --lora-targets q_proj", "--lora-targets needs --lora");
  expectRefused("plan --model llama --lora 2 --lora-dropout 1", "--lora-dropout");
}

TEST_F(Peft, ARunKeepsItsTargetsAndDropoutAndStoresItsBaseInSixteenBits) {
  const std::string train = kTrain + " --schedule constant";
  const std::string start =
      train + " --model llama --lora 2 --lora-targets v_proj up_proj --lora-dropout 0.5";
  succeed(start + " --steps 3 --out unbroken");
  succeed(start + " --steps 2 --out run");
  succeed(train + " --steps 3 --out run --resume");
  EXPECT_TRUE(readTensors("run") == readTensors("unbroken"));
  for (const TensorInfo& tensor : describeCheckpoint(folder / "run").parameters)
    EXPECT_EQ(tensor.dtype, isAdapter(tensor.name) || tensor.shape.size() < 2 ? f32 : bf16);
  expectRefused(train + " --weights run --lora-targets q_proj", "other adapters");
  succeed("export --adapter --weights run -o out");
  EXPECT_EQ(configOf("out").at("lora_dropout"), 0.5);
  EXPECT_EQ(configOf("out").at("target_modules"), Json({"up_proj", "v_proj"}));
  expectRefused("export --adapter --model llama -o none", "no adapters");
}

TEST_F(LongPeft, AnAdapterOverTrainedWeightsNamesNoFolder) {
  succeed(kTrain + " --model llama --steps 1 --out whole");
  succeed(kTrain + " --weights whole --lora 2 --steps 1 --out run");
  succeed("export --adapter --weights run -o out");
  EXPECT_TRUE(configOf("out").at("base_model_name_or_path").is_null());
  succeed("export --weights whole -o base");
  EXPECT_EQ(lossOf("--model base --weights out"), lossOf("--weights run"));
}

TEST_F(LongPeft, AProgramTakesOnlyAnAdapterOfItsOwnShapeAndScale) {
  const std::string compile = "compile --model llama --seq 16 --batch 2 -o step.ingot --lora 2";
  const std::string start = "ingot-run step.ingot --weights peft/all --data random --steps 1";
  succeed(compile);
  expectRefused(start, "is 4 there and 2 in the program");
  succeed(compile + " --lora-alpha 4 --lora-targets q_proj");
  expectRefused(start, "the program lacks");
  succeed(compile + " --lora-alpha 4");
  succeed(start);
}

TEST_F(LongPeft, AdaptersOnProjectionsThatItFusesMergeAndMakeNoPeftFolder) {
  auto model = models::ModelChoice{folder / "gpt2", {"dropout=0"}, "", 16, 2}.model();
  model.lora = {.rank = 2, .targets = {"k", "v"}};
  Graph graph;
  const Tensor loss = model.declare(graph).loss;
  freezeAllButAdapters(graph);
  graph.minimize(loss, AdamW{.rate = 0.1});
  Trainer trainer(compile(graph, {.metadata = model.metadata()}), {.threads = 1});
  trainer.loadWeights(folder / "gpt2");
  train(trainer, RandomTokens(trainer.program(), 270), {.steps = 3});
  trainer.save(folder / "run");
  succeed("export --weights run -o merged");
  EXPECT_NEAR(lossOf("--model merged") / lossOf("--weights run"), 1, bound);
  EXPECT_GT(std::abs(lossOf("--model merged") - lossOf("--model ./gpt2")), 0.01);
  expectRefused("export --weights run --adapter -o out", "one A for");
}

TEST_F(Peft, WhatWouldBeIgnoredIsRefusedByName) {
  const Json sound = configOf("peft/all");
  const std::string eval = "eval --model llama --weights peft/all" + kOnTokens;
  const std::vector<std::pair<Json, std::string>> faults = {
      {{{"use_dora", true}}, "use_dora"},
      {{{"modules_to_save", {"lm_head"}}}, "modules_to_save"},
      {{{"bias", "all"}}, "bias"},
      {{{"a_future_field", 1}}, "a_future_field"},
      {{{"peft_type", "IA3"}}, "peft_type"},
      {{{"task_type", "SEQ_CLS"}}, "task_type"},
      {{{"init_lora_weights", "pissa"}}, "init_lora_weights"},
      {{{"target_modules", "("}}, "does not compile"},
      {{{"target_modules", {"q_proj"}}}, "is no A or B of a targeted"},
      {{{"r", 3}}, "is [2,16], and should be [3,16]"},
      {{{"lora_alpha", -1}}, "lora_alpha"}};
  for (const auto& [fields, message] : faults) {
    Json config = sound;
    config.update(fields);
    folder.write("peft/all/adapter_config.json", config.dump());
    expectRefused(eval, message);
  }
  folder.write("peft/all/adapter_config.json", sound.dump());
  expectRefused("eval --model peft/all" + kOnTokens, "give it to --weights");
  expectRefused("eval --model gpt2 --weights peft/all" + kOnTokens, "write ./gpt2");
  expectRefused("eval --model ./gpt2 --weights peft/all" + kOnTokens, "does not fit");
  fs::rename(folder / "peft/all/adapter_model.safetensors", folder / "peft/all/adapter_model.bin");
  expectRefused(eval, "pickle");
}

TEST(Lora, EachAdapterDropsInputsOfItsOwnAndOnlyInTraining) {
  constexpr int64_t kRows = 4096;
  Graph graph;
  const Tensor x = graph.input("x", f32, {kRows, 1});
  const Tensor y = lora({.rank = 1, .targets = {"kv"}, .dropout = 0.25}, [&] {
    return nn::linear(graph.root() / "kv", x, 2,
                      {.bias = false, .split = TensorSplit{.segments = {1, 1}}});
  });
  freezeAllButAdapters(graph);
  graph.minimize(mean(slice(y, 1, 0, 1) * slice(y, 1, 1, 2) * slice(y, 1, 1, 2)),
                 SGD{.rate = 1e-9});
  Trainer trainer(compile(graph), {.threads = 1});
  trainer.set("kv/weight", std::vector<float>{0, 0});
  for (const std::string path : {"kv/k/lora_a", "kv/k/lora_b", "kv/v/lora_a", "kv/v/lora_b"})
    trainer.set(path, std::vector<float>{1});
  const std::vector<float> ones(kRows, 1);
  const Batch batch = {{"x", ones}};
  EXPECT_EQ(trainer.evaluate(batch).loss, 1);
  // With one mask for both it would be 16 / 9. The mean's standard deviation is 0.02.
  EXPECT_NEAR(trainer.step(batch).loss, 4.0 / 3, 0.1);
}

} // namespace
} // namespace ingot::test
