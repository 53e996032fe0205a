#include "tests/runtime/scratch_files.h"
#include "tests/support/expectations.h"

#include <gmock/gmock.h>
#include <ingot/runtime.h>

#include <cmath>

namespace ingot::test {
namespace {

using testing::HasSubstr;
using testing::Not;

StepReport stepOf(int64_t step) {
  const bool skipped = step % 1000 == 0;
  const auto loss = static_cast<float>(4 / std::log(step + 2) + std::sin(step) / 10);
  return {{step, loss, skipped ? INFINITY : loss / 2, 1e-3F, 1024, skipped}, 64, 2.5};
}

TEST(Report, StaysSmallAtAHundredThousandStepsAndReadsThemFromALog) {
  const ScratchFiles folder;
  {
    Log log(folder / "log");
    for (int64_t step = 1; step <= 100000; ++step)
      log.write(stepOf(step));
    log.write(Validation{100000, 0.375, 640});
  }
  std::ofstream(folder / "log", std::ios::app) << R"({"step":100001,"lo)";
  const History history = History::ofLog(folder / "log");
  ASSERT_EQ(history.steps.size(), 100000);
  EXPECT_EQ(history.steps[41].loss, stepOf(42).loss);
  EXPECT_TRUE(std::isnan(history.steps[999].gradNorm));

  writeReport({"<b>\"x\"</b>", history}, folder / "page");
  const std::string page = folder.read("page");
  EXPECT_LT(page.size(), 100000);
  EXPECT_TRUE(mentions(page, {"Steps 1 to 100000", "100 of them were skipped", "0.3750 on the",
                              "<h1>&#60;b&#62;&#34;x&#34;&#60;/b&#62;</h1>"}));
  for (const char* absent : {"<b>", "<script", "://", "nan", "inf"})
    EXPECT_THAT(page, Not(HasSubstr(absent)));
}

TEST(Report, DrawsOneStepOrNoneOrNothingFinite) {
  const ScratchFiles folder;
  const StepReport broken = {{1, NAN, NAN, 0, 0, true}, 0, 0};
  for (const History& history : {History{}, History{{stepOf(1)}}, History{{broken}}}) {
    writeReport({"run", history, Program::load("fixtures/program_v4.ingot")}, folder / "page");
    const std::string page = folder.read("page");
    EXPECT_THAT(page, HasSubstr("MiB beside the state"));
    EXPECT_THAT(page, Not(testing::ContainsRegex("='[^']*(nan|inf)")));
  }
}

TEST(Report, NamesTheLineOfALogThatIsNone) {
  const ScratchFiles folder;
  EXPECT_THAT(errorOf([&] { History::ofLog(folder.write("log", "{\"text\": 1}\n")); }),
              HasSubstr("line 1 of"));
  EXPECT_THAT(errorOf([&] { History::ofLog(folder.write("log", "words")); }),
              HasSubstr("not a training log"));
}

} // namespace
} // namespace ingot::test
