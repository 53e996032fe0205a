#include "tests/tools/trace.h"

namespace ingot::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

using ProfileFlag = ToolTest;

TEST_F(ProfileFlag, AccountsForTheWholePlanAndChangesNoBit) {
  const std::string step = kTinyModel + " --threads 2 --accumulate 2";
  const std::string train = "train --data random --steps 6" + step;
  succeed(train + " --log plain");
  const std::string out = succeed(train + " --profile --profile-rows 0 --log profiled").out;
  EXPECT_EQ(readResults("profiled"), readResults("plain"));

  EXPECT_THAT(out, HasSubstr("the mean of 5 steps on 2 threads"));
  EXPECT_THAT(out, ContainsRegex(R"(backward +k[0-9]+_matmul +f32 \[64,32\]T x \[32,16\] +)"
                                 R"(block/0/mlp/up +[a-z_]+\.cpp:[0-9]+)"));
  EXPECT_THAT(out, testing::Not(HasSubstr(" more: ")));
  const Trace trace(folder.read("ingot-trace.json"));
  trace.expectToCover(parseNumbers(succeed("plan --json" + step).out));
  EXPECT_EQ(trace.events.at("rank 0: steps"), 3);
}

TEST_F(ProfileFlag, RefusesATraceThatItCannotOrMustNotWrite) {
  const std::string train = "train --data text.txt" + kTinyModel;
  expectRefused(train + " --profile text.txt", "would overwrite what --data names");
  expectRefused(train + " --profile both --log both", "would overwrite");
  expectRefused(train + " --profile missing/trace.json", "its folder does not exist");
  expectRefused(train + " --profile-rows 3", "needs --profile");
}

} // namespace
} // namespace ingot::test
