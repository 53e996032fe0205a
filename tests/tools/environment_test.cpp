// What the tools find around them: a scheduler's variables, and a folder for temporary files.

#include "tests/tools/tool.h"

namespace ingot::test {
namespace {

using Environment = ToolTest;

TEST_F(Environment, ASchedulersTasksRunTheCommandsOfOneProcess) {
  const std::string task = "SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=2 ";
  for (const std::string& arguments :
       {std::string("tokenize --data text.txt -o text.bin"), "plan" + kTinyModel,
        "compile -o step.ingot" + kTinyModel, std::string("inspect step.ingot")}) {
    const Outcome outcome = shell(task + commandFor(arguments));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_NE(outcome.out + outcome.err, "") << arguments;
  }
  EXPECT_THAT(shell(task + commandFor("tokenize --data missing.txt")).err,
              testing::HasSubstr("missing.txt"));
}

TEST_F(Environment, AnyFolderServesForTemporaryFiles) {
  for (const std::string name : {"relative", "-v"}) {
    std::filesystem::create_directory(folder / name);
    const Outcome outcome = shell("INGOT_CACHE_MIB=0 TMPDIR=" + name + " " +
                                  commandFor("compile -o step.ingot" + kTinyModel));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_TRUE(std::filesystem::is_empty(folder / name));
  }
}

} // namespace
} // namespace ingot::test
