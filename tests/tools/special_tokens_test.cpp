// A tokenizer's special tokens and files, from a folder through a run to `generate` and `export`.

#include "tests/tools/tool.h"

#include <fmt/format.h>
#include <ingot/tokenizer.h>
#include <nlohmann/json.hpp>

namespace ingot::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using Json = nlohmann::json;
using testing::StartsWith;

const std::string kOneStep = "train --data text.txt --steps 1 --val-fraction 0 --out run";
const std::string kFromBase = " --model base --seq 16 --batch 2";

class SpecialTokens : public ToolTest {
protected:
  SpecialTokens() { fs::copy("fixtures/pretrained/gpt2", folder / "base"); }

  Json read(const std::string& file) const { return Json::parse(folder.read(file)); }
  void change(const std::string& file, const Json& fields) const {
    Json object = read(file);
    object.merge_patch(fields);
    folder.write(file, object.dump());
  }

  /// Makes <|endoftext|> the start of every text.
  void addPrefix() const {
    change("base/tokenizer.json", Json::parse(R"({"post_processor": {
        "type": "TemplateProcessing", "special_tokens": {"<s>": {"ids": [0]}},
        "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]}})"));
  }

  /// What greedy sampling adds to a prompt.
  std::string continuation(const std::string& flags, const std::string& prompt, int tokens) const {
    const std::string out = succeed(fmt::format("generate --json --temperature 0 {} --prompt '{}' "
                                                "--tokens {}",
                                                flags, prompt, tokens))
                                .out;
    return Json::parse(out).at("sample").get<std::string>().substr(prompt.size());
  }
};

TEST_F(SpecialTokens, EveryEndTokenStopsASampleAndIsExported) {
  succeed("train --data text.txt --steps 150 --lr 0.01 --out run" + kFromBase);
  ASSERT_THAT(continuation("--weights run", "abc", 4), StartsWith("defg"));
  const Json both = {0, Tokenizer::load(folder / "base").encode("f").at(0)};
  for (const std::string name : {"config.json", "generation_config.json"}) {
    succeed("export --weights run -o source");
    change("source/" + name, {{"eos_token_id", both}});
    succeed("train --model source --seq 16 --batch 2 --data text.txt --steps 1 --out tuned");
    EXPECT_EQ(continuation("--weights tuned", "abc", 4), "de") << name;
    succeed("export --weights tuned -o out");
    EXPECT_EQ(read("out/" + name).at("eos_token_id"), both);
    EXPECT_EQ(read("out/generation_config.json").at("eos_token_id"), both);
    for (const char* made : {"source", "tuned", "out"})
      fs::remove_all(folder / made);
  }
}

TEST_F(SpecialTokens, AnUnusedTokenBeyondTheTableIsNoFault) {
  const std::string eval = "eval --json --data text.txt" + kFromBase;
  const std::string expected = succeed(eval).out;
  folder.write("base/tokenizer_config.json",
               R"({"added_tokens_decoder": {"270": {"content": "<pad>", "special": true}}})");
  EXPECT_EQ(succeed(eval).out, expected);
  succeed("compile -o step.ingot" + kFromBase);
  succeed("ingot-run step.ingot --weights base --data text.txt --steps 1 --out run");

  folder.write("padded.txt", folder.read("text.txt") + "<pad>");
  expectRefused("eval --weights run --data padded.txt", "270, outside the model's vocabulary");
  expectRefused("generate --weights run --prompt '<pad>'", "the token 270");
}

TEST_F(SpecialTokens, WeightsThatLearntBytesTakeNoTokenizer) {
  succeed(kOneStep + kTinyModel);
  expectRefused("generate --weights run --tokenizer base", "trained on bytes");
}

TEST_F(SpecialTokens, ARunOnIdsTakesTextOnlyWithTheirTokenizer) {
  fs::copy("fixtures/tokenizer.json", folder / "other.json");
  succeed("tokenize --tokenizer base --data text.txt -o ids.bin");
  succeed("tokenize --tokenizer other.json --data text.txt -o other.bin");
  succeed("tokenize --data text.txt -o bytes.bin");
  const std::string model = kTinyModel + " --set vocab=600";
  const std::string onIds = " --data ids.bin --steps 1 --out ";
  const std::string refusal = "trained on ids without their tokenizer";
  expectRefused("train --sample 3" + onIds + "sampled" + model, refusal);
  expectRefused("train --val-data other.bin" + onIds + "mixed" + model, "different tokenizers");
  succeed("train" + onIds + "run" + model);
  succeed("compile -o step.ingot" + model);
  succeed("ingot-run step.ingot" + onIds + "deployed");
  for (const std::string weights : {" --weights run", " --weights deployed"}) {
    expectRefused("generate" + weights, refusal);
    expectRefused("eval --data text.txt" + weights, refusal);
    expectRefused("eval --data bytes.bin" + weights, "holds bytes");
    expectRefused("train --data text.txt" + weights, refusal);
    expectRefused("tokenize --data text.txt" + weights, refusal);
    expectRefused("generate --tokenizer other.json" + weights, "another tokenizer");
    expectRefused("eval --data other.bin" + weights, "another tokenizer");
    expectRefused("train --data other.bin" + weights, "another tokenizer");
  }
  EXPECT_EQ(succeed("eval --weights run --data text.txt --tokenizer base").out,
            succeed("eval --weights run --data ids.bin").out);
  succeed("train --data ids.bin --steps 2 --out run --resume --tokenizer base");
  succeed("generate --weights run --tokens 2");
}

TEST_F(SpecialTokens, AnExportHasEveryFileOfItsTokenizer) {
  fs::create_directory(folder / "base/additional_chat_templates");
  const Metadata files = {
      {"vocab.json", "{\"a\": 0}"},
      {"merges.txt", "#version: 0.2\r\n"},
      {"tokenizer.model", "\n\x0e\0\xff\xfe"s},
      {"chat_template.jinja", "{{ messages }}"},
      {"additional_chat_templates/tools.jinja", "{{ tools }}"},
      {"tokenizer_config.json", R"({"tokenizer_class": "GPT2Tokenizer", "eos_token": "!"})"}};
  for (const auto& [name, bytes] : files)
    folder.write("base/" + name, bytes);
  change("base/config.json", {{"eos_token_id", 1}});
  change("base/generation_config.json", {{"eos_token_id", 1}});
  fs::copy(folder / "base/tokenizer.json", folder / "bare.json");

  for (const std::string& model :
       {kFromBase, kFromBase + " --tokenizer bare.json", kTinyModel + " --tokenizer base"}) {
    succeed(kOneStep + model);
    succeed("export --weights run -o out");
    for (const auto& [name, bytes] : files)
      EXPECT_EQ(folder.read("out/" + name), bytes) << name << model;
    EXPECT_EQ(read("out/config.json").at("eos_token_id"), 1) << model;
    for (const char* made : {"run", "out"})
      fs::remove_all(folder / made);
  }

  // Without a tokenizer.json, Ingot reads none of them.
  fs::remove(folder / "base/tokenizer.json");
  succeed("export --weights base -o out");
  for (const auto& [name, bytes] : files)
    EXPECT_EQ(folder.read("out/" + name), bytes) << name;
  expectRefused(kOneStep + kFromBase + " --from-scratch", "has no tokenizer.json");
}

TEST_F(SpecialTokens, AnExportTellsTransformersHowToTokenise) {
  change("base/tokenizer.json", {{"pre_tokenizer", {{"add_prefix_space", true}}}});
  succeed("export --weights base -o gpt");
  EXPECT_EQ(read("gpt/tokenizer_config.json"), Json::parse(R"({
      "tokenizer_class": "PreTrainedTokenizerFast", "add_prefix_space": true,
      "model_input_names": ["input_ids", "attention_mask"],
      "bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>"})"));

  // Only config.json can name another class for a Qwen2.
  succeed(kOneStep + " --model llama-tiny --set qkv_bias=true --set kv_heads=2 --set dropout=0.25" +
          " --tokenizer gpt" + kTinyModel);
  succeed("export --weights run -o qwen");
  EXPECT_EQ(read("qwen/config.json").at("model_type"), "qwen2");
  EXPECT_EQ(read("qwen/config.json").at("tokenizer_class"), "PreTrainedTokenizerFast");
  EXPECT_FALSE(read("qwen/tokenizer_config.json").contains("tokenizer_class"));
  succeed("export --weights qwen -o again");
  EXPECT_EQ(read("again/config.json").at("ingot_residual_dropout"), 0.25);
}

TEST_F(SpecialTokens, AnExportIsNotNamedAsAnotherFormat) {
  expectRefused("export --weights base -o x.gguf", "no GGUF");
  expectRefused("export --weights base -o x.SafeTensors", "not a .safetensors file");
  EXPECT_FALSE(fs::exists(folder / "x.gguf"));
  succeed("export --weights base -o gpt-0.1");
}

TEST_F(SpecialTokens, ASampleSeesTheWholeContextWhateverTheRunsWindow) {
  const int context = read("base/config.json").at("n_positions");
  succeed(kOneStep + " --model base --seq 4 --lr 1e-30 --min-lr 0");
  const std::string prompt = "QWERTYUIOP";
  const std::string whole = continuation("--model base", prompt, 6);
  EXPECT_EQ(continuation("--weights run", prompt, 6), whole);
  EXPECT_EQ(continuation("--weights run --seq 4", prompt, 6), whole);
  expectRefused("generate --weights run --seq 5 --prompt " + prompt, "--seq is 5");

  const std::string tooLong = " --prompt " + std::string(context + 1, 'Q');
  const std::string refusal = fmt::format("the model's context is {}", context);
  expectRefused("generate --weights run" + tooLong, refusal);
  expectRefused("train --data text.txt --sample 1" + kFromBase + tooLong, refusal);
}

TEST_F(SpecialTokens, ALlamasContextReachesBeyondItsLongestTrainingWindow) {
  fs::copy("fixtures/pretrained/qwen2", folder / "qwen");
  change("qwen/config.json", {{"max_position_embeddings", 1030}});
  const std::string generate = "generate --model qwen --tokenizer base --tokens 1 --prompt ";
  succeed(generate + std::string(1030, 'Q'));
  expectRefused(generate + std::string(1031, 'Q'), "the model's context is 1030");
}

TEST_F(SpecialTokens, ThePrefixStaysWhenASampleOutgrowsTheContext) {
  addPrefix();
  std::string text;
  for (int i = 0; i < 100; ++i)
    text += "<|endoftext|>AAAAX";
  folder.write("a.txt", text);
  succeed("train --data a.txt --steps 300 --lr 0.01 --out run --tokenizer base --set layers=1"
          " --set heads=2 --set width=16 --seq 4 --batch 8");
  // A window that slid past the prefix would see four of A, and end them.
  EXPECT_EQ(continuation("--weights run", "AAA", 3), "AAA");
}

TEST_F(SpecialTokens, AMixturesSampleDoesNotDependOnItsLength) {
  succeed(kOneStep + " --model moe-tiny --set layers=1 --set width=16"
                     " --set hidden=16 --set init_std=1 --seq 256 --batch 1");
  EXPECT_THAT(continuation("--weights run", "abc", 200),
              StartsWith(continuation("--weights run", "abc", 20)));
}

} // namespace
} // namespace ingot::test
