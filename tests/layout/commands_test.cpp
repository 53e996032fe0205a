#include "tests/tools/tool.h"

#include <nlohmann/json.hpp>

namespace ingot::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using LayoutCommand = ToolTest;

TEST_F(LayoutCommand, PrintsFlagsThatGiveTheSamePlan) {
  const std::string plan = "plan --ranks 2 --accumulate 4 --threads 1" + kTinyModel;
  const auto chosen = nlohmann::json::parse(succeed(plan + " --layout auto --json").out);
  const std::string flags = chosen.at("layout");
  const auto given = nlohmann::json::parse(succeed(plan + " --json " + flags).out);
  for (const char* field : {"layout", "peak_bytes", "step_estimate_ms", "fits"})
    EXPECT_EQ(chosen.at(field), given.at(field)) << field;
  ASSERT_FALSE(chosen.at("runners_up").empty());
  for (const auto& other : chosen.at("runners_up"))
    EXPECT_NE(other.at("layout"), flags);

  const std::string text = succeed(plan + " --layout auto").out;
  EXPECT_THAT(text, HasSubstr("B  " + flags + "\nRunners-up"));
  EXPECT_THAT(text, ContainsRegex("The choice gives (up )?the bits of one rank"));
}

TEST_F(LayoutCommand, KeepsAFlagThatIsGivenWithItsDefault) {
  // With one micro-batch, two ranks must share the model.
  const std::string plan = "plan --json --layout auto --ranks 2 --accumulate 1" + kTinyModel;
  const std::string out = succeed(plan + " --pipeline-parallel 1 --context-parallel 1").out;
  EXPECT_THAT(parseString(out, "layout"), HasSubstr("--tensor-parallel 2"));
  EXPECT_EQ(parseNumbers(out).at("same_bits"), 0);
  expectRefused(plan + " --pipeline-parallel 1 --context-parallel 1 --tensor-parallel 1",
                "no layout of 2 ranks agrees with the options that were given");
}

TEST_F(LayoutCommand, ChoosesForAnImportedModule) {
  std::filesystem::copy("fixtures/pt2/cnn.pt2", folder.path());
  const std::string out = succeed("plan --json --layout auto --ranks 2 --model cnn.pt2").out;
  EXPECT_THAT(out, testing::Not(HasSubstr("--tensor-parallel")));
  EXPECT_EQ(parseNumbers(out).at("fits"), 1);
}

TEST_F(LayoutCommand, SaysWhatTheSmallestNeeds) {
  expectRefused("plan --layout auto --ranks 2 --device-memory 1KiB" + kTinyModel,
                "that a rank may use: the smallest, --zero");
}

} // namespace
} // namespace ingot::test
