// `ingot compile`, and what `ingot-run` and `ingot inspect` make of its programs.

#include "tests/tools/tool.h"

#include <ingot/ingot.h>

#include <sstream>

namespace ingot::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using AheadOfTime = ToolTest;

TEST_F(AheadOfTime, GivesTheBitsOfTrain) {
  const std::string model = kTinyModel + " --set dropout=0.2 --precision f16 --accumulate 2 "
                                         "--loss-scale 8 --scale-interval 2";
  const std::string run =
      " --data text.txt --steps 5 --seed 3 --warmup 2 --beta2 0.9 --json --log ";
  succeed("compile -o step.ingot" + model);
  const std::string results = succeed("ingot-run step.ingot" + run + "ahead").out;
  EXPECT_EQ(results, succeed("train" + model + run + "direct").out);
  ASSERT_EQ(readResults("ahead").size(), 6);
  EXPECT_EQ(readResults("ahead"), readResults("direct"));

  succeed("ingot-run step.ingot --accumulate 3" + run + "three");
  EXPECT_EQ(readLog("three").front().at("tokens"), 3 * 4 * 8);
}

TEST_F(AheadOfTime, TheRunnerIsSmallAndLinksNoCompiler) {
  const std::filesystem::path runner = INGOT_TOOLS "/ingot-run";
#ifndef INGOT_SANITIZE
  EXPECT_LT(std::filesystem::file_size(runner), 5'000'000);
#endif
  const std::string libraries = shell("ldd " + runner.string()).out;
  EXPECT_THAT(libraries, HasSubstr("libc.so"));
  EXPECT_THAT(libraries, Not(ContainsRegex("LLVM|MLIR|nvrtc|libcuda|libmpi")));
}

TEST_F(AheadOfTime, OneConfigurationFileServesBothTools) {
  folder.write("run.toml", "set = [\"layers=1\", \"width=16\"]\nseq = 8\nzero = 0\n"
                           "o = \"step.ingot\"\ndata = \"random\"\nsteps = 2\njson = true\n");
  succeed("compile --config run.toml");
  EXPECT_EQ(parseNumbers(succeed("ingot-run step.ingot --config run.toml").out).at("steps"), 2);

  std::istringstream help(succeed("compile --help").out);
  for (std::string word; help >> word;) {
    if (word.starts_with("--"))
      EXPECT_THAT(run("ingot-run " + word).err, Not(HasSubstr("unknown flag")));
  }
}

TEST_F(AheadOfTime, CompilesAndInspectsForAnotherMachineButDoesNotRunThere) {
#if defined(__x86_64__)
  const std::string arch = "neoverse-n1";
#else
  const std::string arch = "x86-64-v3";
#endif
  const std::string flags = " --threads 2 --arch " + arch + kTinyModel;
  succeed("compile -o step.ingot" + flags);
  const std::string json = succeed("inspect --json step.ingot").out;
  EXPECT_EQ(parseString(json, "arch"), arch);
  EXPECT_EQ(parseNumbers(json).at("peak_bytes"),
            parseNumbers(succeed("plan --json" + flags).out).at("peak_bytes"));
  const std::string text = succeed("inspect step.ingot").out;
  EXPECT_THAT(text, ContainsRegex("model.width +16\n"));
  EXPECT_THAT(text, ContainsRegex("tokens/weight +f32 .256,16.\n"));
  expectRefused("ingot-run step.ingot --data random", "compile it for this machine");
}

TEST_F(AheadOfTime, BadProgramsAndBadUsage) {
  expectRefused("compile", "-o is missing");
  expectRefused("compile -o missing/step.ingot", "its folder does not exist");
  expectRefused("compile -o .", "not a plain file");
  succeed("compile -o step.ingot --set vocab=100" + kTinyModel);
  std::string bytes = folder.read("step.ingot");
  folder.write("short.ingot", bytes.substr(0, bytes.size() / 2));
  bytes[bytes.size() / 2] ^= 1;
  folder.write("flipped.ingot", bytes);
  for (const std::string tool : {"inspect ", "ingot-run "}) {
    expectRefused(tool + "short.ingot", "damaged or cut short");
    expectRefused(tool + "flipped.ingot", "damaged or cut short");
    expectRefused(tool + "text.txt", "not an Ingot program");
    expectRefused(tool + "missing.ingot", "No such file");
    expectRefused(tool + "step.ingot more", "unexpected argument 'more'");
  }
  expectRefused("ingot-run", "no program given");
  expectRefused("ingot-run step.ingot --seq 4", "--seq goes after `ingot compile`");
  expectRefused("ingot-run step.ingot --data text.txt", "vocabulary of 100");
  expectRefused("ingot-run step.ingot --data random --loss-scale 4", "compiled without");
  expectRefused("ingot-run step.ingot --data random --log step.ingot",
                "overwrite what PROGRAM names");
}

TEST_F(AheadOfTime, RunsAUsersOwnLanguageModelWithItsOwnOptimizer) {
  Graph graph;
  const Tensor logits = nn::embedding(graph.root() / "next", graph.input("ids", i32, {2, 8}), 7, 7);
  graph.output("logits", logits);
  compile(graph).save(folder / "forward.ingot");
  graph.minimize(crossEntropy(logits, graph.input("labels", i32, {2, 8})), SGD{.rate = 0.25});
  compile(graph, {.metadata = {{"note\"", "\x1b\xff"}}}).save(folder / "bigram.ingot");

  succeed("ingot-run bigram.ingot --data random --steps 2 --log log");
  EXPECT_EQ(readLog("log").front().at("lr"), 0.25);
  EXPECT_EQ(parseNumbers(succeed("inspect --json bigram.ingot").out).at("parameters"), 49);
  expectRefused("ingot-run bigram.ingot --data random --beta1 0.5", "--beta1 does not apply");
  expectRefused("ingot-run forward.ingot --data random", "has no training step");
}

} // namespace
} // namespace ingot::test
