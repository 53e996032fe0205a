// Tokenizers, token files and documents on the command line.

#include "tests/tools/tool.h"

#include <fmt/format.h>
#include <ingot/tokenizer.h>

namespace ingot::test {
namespace {

using testing::HasSubstr;

class TextCommands : public ToolTest {
protected:
  TextCommands() {
    std::filesystem::create_directory(folder / "my model");
    std::filesystem::copy("fixtures/tokenizer.json", folder / "my model");
    std::string other = folder.read("my model/tokenizer.json");
    const std::string_view off = "\"add_prefix_space\":false";
    folder.write("other.json", other.replace(other.find(off), off.size(), "\"use_regex\":true"));
  }

  /// Examples of several lengths, whose completion follows from the prompt.
  void writeExamples(const std::string& name, int count) const {
    std::string lines;
    for (int i = 0; i < count; ++i)
      lines += i % 3 == 0 ? "{\"prompt\": \"Q\", \"completion\": \"ZK\"}\n"
                          : "{\"prompt\": \"JX\", \"completion\": \"V\"}\n";
    folder.write(name, lines);
  }

  const std::string withTokenizer = " --tokenizer 'my model'";
};

TEST_F(TextCommands, TokenizePrintsIdsOrWritesAFileThatEvaluatesAlike) {
  const Tokenizer tokenizer = Tokenizer::load(folder / "my model");
  EXPECT_EQ(succeed("tokenize --data text.txt --model 'my model'").out,
            fmt::format("{}\n", fmt::join(tokenizer.encode(folder.read("text.txt")), " ")));
  folder.write("a.jsonl", "{\"text\": \"ab\"}\n{\"prompt\": \"c\", \"completion\": \"d\"}\n");
  EXPECT_EQ(succeed("tokenize --data a.jsonl").out, "97 98\n99 100\n");

  succeed("tokenize --data text.txt -o text.bin" + withTokenizer);
  const std::string eval = "eval --json" + kTinyModel;
  const std::string expected = succeed(eval + " --data text.txt" + withTokenizer).out;
  EXPECT_NEAR(parseNumbers(expected).at("loss"), std::log(600), 0.2);
  EXPECT_EQ(succeed(eval + " --data text.bin --set vocab=600").out, expected);

  expectRefused(eval + " --data text.bin --tokenizer other.json", "another tokenizer");
  expectRefused(eval + " --data text.txt --set vocab=300" + withTokenizer, "vocabulary of 300");
  expectRefused("train --data text.bin --val-data text.txt --set vocab=600", "--tokenizer");
  expectRefused("tokenize", "--data is missing");
}

TEST_F(TextCommands, TheTokenizerTravelsThroughAProgramAndItsCheckpoints) {
  writeExamples("chat.jsonl", 40);
  succeed("compile -o step.ingot --documents" + kTinyModel + withTokenizer);
  std::filesystem::remove_all(folder / "my model");
  const std::string train = "ingot-run step.ingot --data chat.jsonl --steps 150 --lr 0.02";
  expectRefused(train + " --tokenizer other.json", "the program has another tokenizer");
  succeed(train + " --out run");

  // The sample ends with the document.
  EXPECT_EQ(succeed("generate --weights run --prompt Q --temperature 0").out, "QZK\n");
  EXPECT_EQ(succeed("generate --weights run --prompt JX --temperature 0").out, "JXV\n");
  EXPECT_EQ(succeed("generate --weights run --prompt Q --temperature 9 --top-p 0").out, "QZK\n");
  EXPECT_EQ(succeed("generate --weights run --prompt Q --temperature 0 --stop ZZ --stop K").out,
            "QZ\n");
  expectRefused("generate --weights run --top-p 1.5", "from 0 to 1");
  expectRefused("generate --weights run --tokenizer other.json", "another tokenizer");
  EXPECT_LT(succeed("inspect run").out.size(), 4000);
  succeed("ingot-run step.ingot --data text.txt --steps 1");
}

TEST_F(TextCommands, AResumedRunIsExactAndNoticesOtherData) {
  std::filesystem::create_directory(folder / "shards");
  writeExamples("shards/a.jsonl", 13);
  writeExamples("shards/b.jsonl", 8);
  const std::string train = "train --data shards --accumulate 2 --lr 0.01 --min-lr 0.01";
  succeed(train + " --steps 5 --out whole" + kTinyModel + withTokenizer);
  succeed(train + " --steps 2 --out parts" + kTinyModel + withTokenizer);
  succeed(train + " --steps 5 --out parts --resume");
  EXPECT_EQ(readTensors("parts"), readTensors("whole"));

  writeExamples("shards/b.jsonl", 9);
  const Outcome changed = run(train + " --steps 6 --out parts --resume");
  EXPECT_EQ(changed.status, 2);
  EXPECT_THAT(changed.err, HasSubstr("other data"));
  EXPECT_THAT(run(train + " --log shards/a.jsonl").err, HasSubstr("would pass for data"));
}

TEST_F(TextCommands, PackedDocumentsHaveTheLossThatEachHasAlone) {
  folder.write("a.jsonl", "{\"text\": \"abc\"}\n{\"text\": \"defg\"}\n{\"text\": \"hij\"}\n");
  const std::vector<std::string> alone = {"abc", "defg", "hij"};
  for (const std::string model : {"gpt-tiny", "llama-tiny"}) {
    // Trained, so that positions and context matter.
    succeed(fmt::format(
        "train --data a.jsonl --val-fraction 0 --steps 5 --lr 0.05 --out {0} --model {0}{1}", model,
        kTinyModel));
    const std::string eval = "eval --json --weights " + model + " --data ";
    double total = 0;
    for (const std::string& text : alone) {
      folder.write("one.jsonl", fmt::format(R"({{"text": "{}"}})", text));
      Numbers one = parseNumbers(succeed(eval + "one.jsonl").out);
      total += one["loss"] * one["tokens"];
    }
    Numbers packed = parseNumbers(succeed(eval + "a.jsonl").out);
    EXPECT_EQ(packed["tokens"], 7);
    EXPECT_NEAR(packed["loss"], total / 7, 1e-5) << model;
  }
}

using LongTextCommands = TextCommands;

TEST_F(LongTextCommands, TenTimesTheCorpusTakesNoMoreMemory) {
  succeed("compile -o step.ingot --documents" + kTinyModel + withTokenizer);
  for (const std::string name : {"corpus.txt", "corpus.jsonl"}) {
    std::vector<uint64_t> peaks;
    for (const int lines : {100'000, 1'000'000}) {
      {
        std::ofstream file(folder / name);
        for (int i = 0; i < lines; ++i)
          file << (name == "corpus.txt" ? "No record: " : "") << R"({"text": "Line )" << i
               << " of a corpus.\"}\n";
      }
      Process process = start(
          fmt::format("ingot-run step.ingot --steps 2000 --val-fraction 0 --data {0} --out {0}.{1}",
                      name, lines));
      EXPECT_EQ(process.wait(), 0);
      peaks.push_back(process.peakResidentBytes());
    }
#ifndef INGOT_SANITIZE // ASan holds on to what was freed.
    // The larger has over 40 MB of tokens.
    EXPECT_LT(peaks[1], peaks[0] + 4'000'000) << name;
#endif
  }
}

} // namespace
} // namespace ingot::test
