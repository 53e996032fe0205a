// Hugging Face folders, LoRA and `ingot export`.

#include "tests/support/tolerance.h"
#include "tests/tools/tool.h"

#include <ingot/ingot.h>
#include <nlohmann/json.hpp>

namespace ingot::test {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using testing::HasSubstr;

const std::string kOnText = " --data text.txt --seq 16 --batch 2";
const std::string kUnigram = R"({"model": {"type": "Unigram", "vocab": []}})";

class Hub : public ToolTest {
protected:
  Hub() {
    fs::copy("fixtures/pretrained/gpt2", folder / "my gpt");
    fs::copy("fixtures/pretrained/qwen2", folder / "qwen");
    const auto tokens = reference.at("tokens").get<std::vector<uint16_t>>();
    folder.write("tokens.bin", {reinterpret_cast<const char*>(tokens.data()), 2 * tokens.size()});
  }

  double lossOf(const std::string& flags) const {
    return parseNumbers(succeed("eval --json " + flags).out).at("loss");
  }

  void change(const std::string& file, const Json& fields) const {
    Json object = Json::parse(folder.read(file));
    object.update(fields);
    folder.write(file, object.dump());
  }

  const Json reference = Json::parse(std::ifstream("fixtures/pretrained/reference.json"));
  const double bound = tolerance(f32, {.roundings = 30, .terms = 24});
};

using LongHub = Hub;

TEST_F(Hub, AFolderGivesTransformersLossAsModelAndAsWeights) {
  const double expected = reference.at("cases").at(0).at("losses").at(0);
  const std::string data = " --data tokens.bin --seq 16 --batch 2";
  const double loss = lossOf("--model 'my gpt'" + data);
  EXPECT_NEAR(loss / expected, 1, bound);
  EXPECT_EQ(lossOf("--weights 'my gpt/'" + data), loss);

  fs::remove(folder / "my gpt/model.safetensors");
  expectRefused("eval --model 'my gpt'" + data, "has no weights");
  EXPECT_NEAR(lossOf("--model 'my gpt' --from-scratch" + data), std::log(270), 0.1);
}

TEST_F(Hub, AdaptersTrainResumeSampleAndExportWithoutTheFolder) {
  folder.write("my gpt/chat_template.jinja", "{{ messages }}");
  const std::string train = "train --lr 0.03 --min-lr 0.03 --warmup 2 --val-fraction 0" + kOnText;
  const std::string start = train + " --model 'my gpt' --lora 2 --lora-alpha 4";
  succeed(start + " --steps 20 --out unbroken --log unbroken.log");
  succeed(start + " --steps 10 --out run");
  const std::string ids = succeed("tokenize --model 'my gpt' --data text.txt").out;
  fs::remove_all(folder / "my gpt");
  succeed(train + " --steps 20 --out run --resume");
  EXPECT_TRUE(readTensors("run") == readTensors("unbroken"));
  expectRefused(train + " --weights run --lora 4", "adapters of rank 2");

  const double loss = lossOf("--weights run" + kOnText);
  EXPECT_LT(loss, readLog("unbroken.log").front().at("loss") - 1);
  EXPECT_THAT(succeed("export --weights run -o 'new/my model'").err, HasSubstr("merged"));
  EXPECT_NEAR(lossOf("--model 'new/my model'" + kOnText) / loss, 1, bound);
  EXPECT_EQ(succeed("tokenize --model 'new/my model' --data text.txt").out, ids);
  EXPECT_EQ(folder.read("new/my model/chat_template.jinja"), "{{ messages }}");
  const std::string generate = "generate --prompt abc --tokens 8 --temperature 0 ";
  EXPECT_EQ(succeed(generate + "--model 'new/my model'").out,
            succeed(generate + "--weights run").out);
  expectRefused("export --weights run -o 'new/my model'", "in use");
}

TEST_F(Hub, AProgramTakesItsFoldersWeightsAndNoOthers) {
  succeed("compile --model 'my gpt' --seq 16 --batch 2 -o step.ingot");
  const std::string flags = " --data text.txt --steps 2 --log ";
  expectRefused("ingot-run step.ingot" + flags + "log", "add --weights 'my gpt'");
  succeed("ingot-run step.ingot --weights 'my gpt' --out run" + flags + "deployed.log");
  succeed("train --model 'my gpt' --seq 16 --batch 2" + flags + "direct.log");
  EXPECT_EQ(readResults("deployed.log"), readResults("direct.log"));
  succeed("export --weights run -o out --precision bf16");
  EXPECT_EQ(Json::parse(folder.read("out/config.json")).at("dtype"), "bfloat16");

  change("my gpt/config.json", {{"n_head", 4}});
  expectRefused("ingot-run step.ingot --weights 'my gpt'" + flags + "log", "has heads=4");
}

TEST_F(LongHub, APresetOfBytesIsExportedWithATokenizerOfBytes) {
  succeed("train --data text.txt --steps 2 --out run" + kTinyModel);
  succeed("export --weights run -o out");
  const std::vector<int32_t> bytes = {0, ' ', 'a', '\n', 0x7f, 0xc2, 0xad, 0xc3, 0xa9};
  EXPECT_EQ(Tokenizer::load(folder / "out").encode(std::string(bytes.begin(), bytes.end())), bytes);
  EXPECT_EQ(lossOf("--model out --batch 4 --data text.txt"),
            lossOf("--weights run --data text.txt"));

  const std::string bare = "export -o bare --weights run/step-00000002/weights.safetensors";
  expectRefused(bare, "add --model");
  succeed(bare + " --model out");
  EXPECT_TRUE(folder.read("bare/model.safetensors") == folder.read("out/model.safetensors"));
}

TEST_F(Hub, TheToolsKnowACheckpointThatACppProgramWrote) {
  const std::string source = folder / "my gpt";
  const models::ModelChoice choice = {.name = source, .seq = 16, .batch = 2, .loraRank = 2};
  const auto model = choice.model();
  Graph graph;
  const Tensor loss = model.declare(graph).loss;
  freezeAllButAdapters(graph);
  graph.minimize(loss, AdamW{.rate = 0.03});
  Trainer trainer(compile(graph, {.metadata = model.metadata()}), {.threads = 1});
  trainer.loadWeights(choice.weights());
  const TextData data(folder / "text.txt", trainer.program(), {.tokenizer = &*model.tokenizer});
  train(trainer, data, {.steps = 3});
  trainer.save(folder / "run");
  const double expected = validate(trainer, data.inOrder()).loss;
  fs::remove_all(source);

  EXPECT_NEAR(lossOf("--weights run" + kOnText) / expected, 1, bound);
  succeed("export --weights run -o out");
  EXPECT_TRUE(model.exportTo(folder / "own", folder / "run"));
  for (const std::string file : {"/model.safetensors", "/config.json", "/tokenizer.json"})
    EXPECT_TRUE(folder.read("out" + file) == folder.read("own" + file)) << file;
  const std::string generate = "generate --prompt abc --tokens 8 --temperature 0 ";
  EXPECT_EQ(succeed(generate + "--weights run").out, succeed(generate + "--model out").out);
}

TEST_F(Hub, TextIsNeverFedAsBytesToAModelThatLacksItsTokenizer) {
  expectRefused("train --model qwen" + kOnText, "has no tokenizer.json");
  expectRefused("eval --model qwen" + kOnText, "has no tokenizer.json");
  expectRefused("generate --model qwen", "has no tokenizer.json");

  folder.write("qwen/tokenizer.json", kUnigram);
  expectRefused("train --model qwen --from-scratch" + kOnText, "Unigram");
}

TEST_F(Hub, MistralTrainsOnTokenFilesWithoutATokenizer) {
  fs::copy("fixtures/pretrained/mistral", folder / "mistral");
  const double expected = reference.at("cases").at(7).at("losses").at(0);
  EXPECT_NEAR(lossOf("--model mistral --data tokens.bin --seq 16 --batch 2") / expected, 1, bound);
}

TEST_F(LongHub, ATokenizerThatIngotLacksIsHandedOnUnread) {
  folder.write("qwen/tokenizer.json", kUnigram);
  succeed("train --model qwen --data tokens.bin --seq 16 --val-fraction 0 --steps 1 --out run");
  expectRefused("eval --weights run" + kOnText, "Unigram");
  succeed("eval --weights run --data text.txt --tokenizer 'my gpt'");
  succeed("export --weights run -o out");
  EXPECT_EQ(folder.read("out/tokenizer.json"), kUnigram);
}

TEST_F(Hub, MistakesAreRefusedBeforeAnyWork) {
  const std::string train = "train --dump-ir dumps --data tokens.bin ";
  expectRefused(train + "--model some/model", "hf download");
  expectRefused(train + "--model .", "config.json");
  expectRefused(train + "--model qwen --from-scratch --weights qwen", "contradict");
  expectRefused(train + "--model qwen --lora-alpha 2", "needs --lora");
  expectRefused(train + "--model gpt-tiny --weights qwen", "leave out --model");
  expectRefused("train --model qwen --data random --log qwen/config.json", "would overwrite");
  expectRefused("export -o out", "--weights is missing");
  expectRefused("export --weights qwen", "-o is missing");
  change("qwen/config.json", {{"intermediate_size", 32}});
  expectRefused(train + "--model qwen", "'model.layers.0.mlp.gate_proj.weight' is [24,16]");
  EXPECT_FALSE(fs::exists(folder / "dumps"));
}

} // namespace
} // namespace ingot::test
