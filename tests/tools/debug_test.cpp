// The commands and flags that look inside a run.

#include "tests/support/expectations.h"
#include "tests/tools/tool.h"

#include <fmt/core.h>
#include <ingot/ingot.h>
#include <nlohmann/json.hpp>

namespace ingot::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

using Debugging = ToolTest;
using LongDebugging = ToolTest;

/// The scaler halves a scale that f16 cannot hold, so the first steps are skipped.
const std::string kOverflowing = " --precision f16 --loss-scale 16000000" + kTinyModel;

TEST_F(Debugging, IngotRunSavesAStepThatBlameTracesToItsLine) {
  Graph g;
  const Tensor logs = log(cast(g.input("ids", i32, {2, 4}) * 0, f32));
  constexpr int kLine = __LINE__ - 1;
  const Tensor labels = cast(g.input("labels", i32, {2, 4}), f32);
  g.minimize(mean(nn::linear(g.root() / R"(<b>"x"</b>)", logs + labels, 4)), AdamW{});
  compile(g).save(folder / "step.ingot");

  const Outcome outcome =
      run("ingot-run step.ingot --data text.txt --max-skips 3 --out run --report run.html");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(mentions(outcome.err, {"`ingot blame 'run/replay'`", "3 steps in a row"}));
  const std::string found = succeed("blame run/replay --json").out;
  EXPECT_EQ(parseString(found, "op"), "log");
  EXPECT_EQ(parseNumbers(found).at("line"), kLine);
  EXPECT_EQ(parseNumbers(found).at("step"), 3);

  const std::string page = folder.read("run.html");
  EXPECT_TRUE(mentions(page, {"3 of them were skipped", "&#60;b&#62;&#34;x&#34;&#60;/b&#62;"}));
  EXPECT_THAT(page, Not(HasSubstr("<b>")));
  expectRefused("blame run", "holds no step to replay");
}

TEST_F(LongDebugging, BlameOnRequestChangesNoBitAndItsCureWorks) {
  const std::string train = "train --data text.txt --steps 12" + kOverflowing;
  succeed(train + " --log plain");
  const std::string err = succeed(train + " --log blamed --blame").err;
  EXPECT_EQ(readResults("blamed"), readResults("plain"));
  EXPECT_EQ(readLog("plain").front().at("skipped"), 1);
  EXPECT_THAT(err, ContainsRegex("gpt.cpp:[0-9]+: error: .* in the backward pass"));

  const size_t cure = err.find(" --fp32 ");
  ASSERT_NE(cure, std::string::npos) << err;
  succeed(train + " --log cured" + err.substr(cure, err.find('\n', cure) - cure));
  EXPECT_EQ(readLog("cured").front().at("skipped"), 0);
}

TEST_F(Debugging, TheDoctorRanksEveryLayer) {
  const auto diagnosis =
      nlohmann::json::parse(succeed("doctor --json --data text.txt" + kOverflowing).out);
  EXPECT_LT(diagnosis.at("loss_scale"), 16000000);
  EXPECT_NEAR(diagnosis.at("loss"), diagnosis.at("fp32_loss"), 1e-2);
  const auto& layers = diagnosis.at("layers");
  const auto up = std::ranges::find_if(
      layers, [](const nlohmann::json& layer) { return layer.at("name") == "block/0/mlp/up"; });
  ASSERT_NE(up, layers.end());
  EXPECT_GT(up->at("error"), 1e-5);
  EXPECT_LT(up->at("error"), 1e-2);
  expectRefused("doctor --data text.txt --precision f32", "f16 or bf16");
}

TEST_F(Debugging, ADumpCompilesOnToTheRunsBits) {
  const std::string flags = " --data text.txt --steps 3 --log ";
  succeed("train --dump-ir dumps" + kTinyModel + flags + "direct");
  succeed("compile dumps/*-autodiff.mlir --no-buffer-reuse -o step.ingot");
  succeed("ingot-run step.ingot" + flags + "resumed");
  EXPECT_EQ(readResults("resumed"), readResults("direct"));
  EXPECT_THAT(shell(commandFor("ingot-opt dumps/*-fusion.mlir --interpret")).out,
              ContainsRegex("loss: 5\\.[0-9]+"));
  expectRefused("compile dumps/*-autodiff.mlir --zero 1 -o other", "--zero does not apply");
  expectRefused("plan --fp32 block/9" + kTinyModel, "selects nothing");
}

TEST_F(Debugging, BothToolsRefuseAWrongAttributeAtItsLineOfTheDump) {
  succeed("plan --dump-ir dumps" + kTinyModel);
  for (const auto& [pattern, replacement] : {std::pair("ingot.backward", "ingot.backwards"),
                                             {"ingot.launch = 3 : i64,", ""},
                                             {"loss_scaling = false", "loss_scaling = f32"}}) {
    const std::string found = fmt::format("grep -n -m1 '{}' dumps/*-memory-plan.mlir", pattern);
    const int line = std::stoi(shell(found).out);
    shell(fmt::format("sed '{}s/{}/{}/' dumps/*-memory-plan.mlir >edited.mlir", line, pattern,
                      replacement));
    for (const char* command : {"compile edited.mlir -o step.ingot", "ingot-opt edited.mlir"}) {
      const Outcome outcome = run(command);
      EXPECT_EQ(outcome.status, 2) << command << ": " << pattern;
      EXPECT_THAT(outcome.err, HasSubstr(fmt::format("edited.mlir:{}:", line)));
    }
  }
}

TEST_F(Debugging, AReportCoversAResumedRunWithItsMemoryPrecisionAndProfile) {
  const std::string train = "train --data text.txt --precision bf16 --fp32 block/0/mlp/up"
                            " --out run --resume --log log --tensorboard" +
                            kTinyModel;
  succeed(train + " --steps 4");
  succeed(train + " --steps 20 --report run.html");
  EXPECT_TRUE(mentions(folder.read("run.html"),
                       {"Steps 1 to 20", "MiB beside the state", "'layer island'>mlp/up<",
                        "'layer half'>mlp/down<", "The mean of 10 steps", "_matmul"}));
  EXPECT_EQ(shell("ls log.tensorboard/events.out.tfevents.* | wc -l").out, "2\n");

  succeed("report log -o later.html");
  EXPECT_THAT(folder.read("later.html"), HasSubstr("Steps 1 to 20"));
  expectRefused("report log -o text.txt", "no report");
  expectRefused(train + " --report log", "overwrite");
  expectRefused("train --data text.txt --tensorboard", "needs a folder");
}

TEST_F(Debugging, TheKernelsOfEachNormPassTheirCheck) {
  for (const char* precision : {"f32", "bf16"}) {
    for (const std::string& model :
         {kTinyModel, " --model llama-tiny --set hidden=16" + kTinyModel,
          std::string(
              " --model resnet-tiny --set stages=1 --set width=4 --set image=16 --batch 2")})
      succeed("plan --verify-passes --precision " + (precision + model));
  }
}

} // namespace
} // namespace ingot::test
