// Models that read no text, and named tensors as data.

#include "tests/runtime/tensor_file.h"
#include "tests/tools/tool.h"

#include <ingot/ingot.h>
#include <ingot/models/zoo.h>

#include <cmath>

namespace ingot::test {
namespace {

using testing::HasSubstr;

class ZooCommand : public ToolTest {
protected:
  /// 50 samples for `kDlrm`, whose click follows from their id.
  void writeClicks(const std::string& name, int64_t firstId = 0) const {
    std::vector<int64_t> ids;
    std::vector<uint8_t> clicks;
    for (int64_t i = 0; i < 50; ++i) {
      ids.insert(ids.end(), {i == 0 ? firstId : i % 5, -1});
      clicks.push_back(i % 5 < 2 ? 1 : 0);
    }
    folder.write(name, TensorFile()
                           .add("dense", "F32", {50, 1}, std::vector<float>(50, 1))
                           .add("ids", "I64", {50, 1, 2}, ids)
                           .add("clicks", "BOOL", {50}, clicks)
                           .bytes());
  }
};

using LongZooCommand = ZooCommand;

const std::string kDlrm = " --model dlrm-tiny --set features=1 --set tables=1 --set rows=5 "
                          "--set bag=2 --set hidden=16 --batch 8";

TEST_F(ZooCommand, LearnsFromTensorsResumesExactlyAndEvaluatesEverySample) {
  writeClicks("clicks.safetensors");
  const std::string flags = " --data clicks.safetensors --lr 0.02 --min-lr 0.02 --json";
  const std::string whole = succeed("train --steps 60 --log whole" + kDlrm + flags).out;
  EXPECT_LT(parseNumbers(whole).at("val_loss"), 0.05);

  succeed("train --steps 9 --out run --log parts" + kDlrm + flags);
  succeed("compile -o step.ingot" + kDlrm);
  succeed("ingot-run step.ingot --steps 60 --out run --resume --log parts" + flags);
  EXPECT_EQ(readResults("parts").back(), readResults("whole").back());
  EXPECT_THAT(succeed("eval --weights run --data clicks.safetensors").out,
              testing::ContainsRegex("loss 0.0.* on 50 samples"));

  writeClicks("other.safetensors", 1);
  EXPECT_THAT(run("train --steps 61 --out run --resume --data other.safetensors").err,
              HasSubstr("other data"));
  expectRefused("generate --weights run", "generate needs a model that continues text");
  expectRefused("export --weights run -o out", "export needs a model that continues text");
}

TEST_F(ZooCommand, RandomDataIsTheSameAheadOfTime) {
  const std::string flags = " --data random --steps 3 --seed 4 --log ";
  succeed("train" + kDlrm + flags + "direct");
  succeed("compile -o step.ingot" + kDlrm);
  succeed("ingot-run step.ingot" + flags + "ahead");
  ASSERT_EQ(readResults("direct").size(), 3);
  EXPECT_EQ(readResults("ahead"), readResults("direct"));
}

TEST_F(ZooCommand, ALanguageModelReadsTensorsToo) {
  std::vector<int32_t> labels(40, 7);
  labels[0] = kIgnoredLabel;
  folder.write("rows.safetensors", TensorFile()
                                       .add("ids", "U8", {5, 8}, std::vector<uint8_t>(40, 3))
                                       .add("labels", "I32", {5, 8}, labels)
                                       .bytes());
  const Numbers result =
      parseNumbers(succeed("eval --json --data rows.safetensors" + kTinyModel).out);
  EXPECT_EQ(result.at("tokens"), 39);
  EXPECT_NEAR(result.at("loss"), std::log(256), 0.5);
  expectRefused("train --data rows.safetensors text.txt" + kTinyModel, "does not mix");
}

TEST_F(ZooCommand, WhatDoesNotApplyIsRefused) {
  writeClicks("clicks.safetensors");
  const std::string train = "train" + kDlrm + " --data ";
  expectRefused(train + "text.txt", "the tensors 'clicks', 'dense', 'ids'");
  expectRefused(train + "missing.safetensors", "No such file");
  expectRefused(train + "clicks.safetensors --set bag=3", "the model takes i32 [samples,1,3]");
  expectRefused(train + "random --seq 8", "--seq does not apply to dlrm-tiny");
  expectRefused(train + "random --sample 8", "--sample needs a model that continues text");
  expectRefused(train + "random --documents", "--documents needs");
  expectRefused(train + "random --set depth=2", "unknown setting 'depth'");
  expectRefused(train + "random --set rows=2000000000 --set width=1000", "is available");
  expectRefused("train --model vit-tiny --data clicks.safetensors", "lacks the tensor 'images'");
  expectRefused("plan --model vit-tiny --set patch=5", "image must be a multiple of 5");

  writeClicks("wild.safetensors", 5);
  const Outcome wild = run(train + "wild.safetensors --steps 10");
  EXPECT_EQ(wild.status, 2);
  EXPECT_THAT(wild.err, HasSubstr("[0, 5)"));
}

TEST_F(LongZooCommand, EverySmallPresetTrainsOnRandomData) {
  for (const std::string_view preset : models::ZooModel::presets()) {
    if (!preset.ends_with("-tiny"))
      continue;
    const Numbers result = parseNumbers(
        succeed("train --data random --steps 2 --json --model " + std::string(preset)).out);
    EXPECT_TRUE(std::isfinite(result.at("loss"))) << preset;
  }
}

} // namespace
} // namespace ingot::test
