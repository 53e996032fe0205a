// What the tools make of the files that `--data` and `--val-data` name.

#include "tests/tools/tool.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;
using DataFlags = ToolTest;

TEST_F(DataFlags, EachValDataCounts) {
  folder.write("a.txt", std::string(80, 'a'));
  folder.write("b.txt", std::string(81, 'b'));
  const std::string train = "train --json --steps 1 --data text.txt" + kTinyModel;
  const double both =
      parseNumbers(succeed(train + " --val-data a.txt --val-data b.txt").out).at("val_loss");
  folder.write("ab.txt", folder.read("a.txt") + folder.read("b.txt"));
  EXPECT_EQ(parseNumbers(succeed(train + " --val-data ab.txt").out).at("val_loss"), both);
}

TEST_F(DataFlags, EveryCommandTakesTheWidthOfBareIds) {
  std::string ids;
  for (char id = 1; id <= 100; ++id)
    ids += {id, 0, 0, 0};
  folder.write("wide.bin", ids);
  for (const std::string& command :
       {"train --steps 1" + kTinyModel + " --val-data wide.bin --data",
        "eval" + kTinyModel + " --data", std::string("tokenize --data"), std::string("inspect")}) {
    EXPECT_THAT(run(command + " wide.bin").err, HasSubstr("--token-dtype uint32")) << command;
    succeed(command + " wide.bin --token-dtype uint32");
  }
  Numbers facts = parseNumbers(succeed("inspect --json --token-dtype int32 wide.bin").out);
  EXPECT_EQ(facts["tokens"], 100);
  EXPECT_EQ(facts["largest_id"], 100);
}

TEST_F(DataFlags, InspectChecksATokenFile) {
  succeed("tokenize --data text.txt -o text.bin");
  EXPECT_EQ(parseNumbers(succeed("inspect --json text.bin").out).at("tokens"), 2000);
  folder.write("text.bin", folder.read("text.bin").replace(1000, 100, 100, 0));
  expectRefused("inspect text.bin", "is damaged");
  expectRefused("train --data text.bin" + kTinyModel, "is damaged");
  succeed("compile -o step.bin" + kTinyModel);
  EXPECT_EQ(parseString(succeed("inspect --json step.bin").out, "kind"), "program");
}

TEST_F(DataFlags, ShowMarksWhatIsLearnt) {
  folder.write("a.jsonl", R"({"q": "2+2=", "a": "4\u001b"} {"q": "no", "a": "yes"})");
  const std::string show =
      "tokenize --show --data a.jsonl --seq 12 --columns prompt=q completion=a";
  EXPECT_EQ(succeed(show).out, "--- row 1, document 1: 5 places, 2 learnt\n2+2=⟦4?⟧\n"
                               "--- row 1, document 2: 4 places, 3 learnt\nno⟦yes⟧\n"
                               "--- row 1: 3 places of padding\n");
  EXPECT_THAT(succeed(show + " --json").out,
              HasSubstr(R"("labels":[-100,-100,-100,52,27,-100,121,)"));
}

TEST_F(DataFlags, AMixtureResumesExactlyAndOnlyWithItsWeights) {
  folder.write("a.jsonl", R"({"text": "one two"} {"text": "three"} {"text": "four, five"})");
  const std::string train =
      "train --lr 0.01 --schedule constant --data text.txt a.jsonl" + kTinyModel;
  succeed(train + " --data-weights 1 2 --steps 6 --out whole");
  succeed(train + " --data-weights 1 2 --steps 3 --out parts");
  EXPECT_THAT(run(train + " --data-weights 2 1 --steps 6 --out parts --resume").err,
              HasSubstr("other data"));
  EXPECT_THAT(succeed(train + " --steps 6 --out parts --resume").err,
              HasSubstr("'a.jsonl' gives 66.7%"));
  EXPECT_EQ(readTensors("parts"), readTensors("whole"));
}

TEST_F(DataFlags, CopyingOverTheDataOfARunEndsItWithAMessageAfterASave) {
  Process process =
      start("train --data text.txt --steps 100000000 --log log.jsonl --out run" + kTinyModel);
  waitUntil([&] { return folder.read("log.jsonl").find("step_ms") != std::string::npos; });
  shell("cp text.txt same.txt && cp same.txt text.txt");
  EXPECT_EQ(process.wait(), 1);
  EXPECT_THAT(folder.read(".started.err"), HasSubstr("'text.txt' was changed while in use"));
  const auto saved =
      static_cast<int64_t>(parseNumbers(succeed("inspect --json run").out).at("step"));
  EXPECT_GT(saved, 0);
  succeed("train --data text.txt --out run --resume --steps " + std::to_string(saved + 1));
}

} // namespace
} // namespace ingot::test
