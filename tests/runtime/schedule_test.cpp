#include "tests/runtime/refusal.h"

#include <ingot/schedule.h>

#include <cmath>

namespace ingot {
namespace {

TEST(CosineSchedule, WarmsUpThenDecays) {
  const Schedule rate = cosineSchedule({.rate = 1, .minRate = 0.2, .warmup = 4, .steps = 10});
  EXPECT_DOUBLE_EQ(rate(0), 0.25);
  EXPECT_DOUBLE_EQ(rate(3), 1);
  EXPECT_DOUBLE_EQ(rate(4), 1);
  EXPECT_DOUBLE_EQ(rate(6), 0.8);
  EXPECT_DOUBLE_EQ(rate(7), 0.6);
  EXPECT_DOUBLE_EQ(rate(10), 0.2);
  EXPECT_DOUBLE_EQ(rate(1000), 0.2);
}

TEST(CosineSchedule, WarmUpMayOutlastTheRun) {
  const Schedule rate = cosineSchedule({.rate = 1, .warmup = 100, .steps = 10});
  EXPECT_DOUBLE_EQ(rate(9), 0.1);
  EXPECT_DOUBLE_EQ(cosineSchedule({.rate = 1, .warmup = 10, .steps = 10})(10), 0);
}

TEST(CosineSchedule, RefusesNonsense) {
  EXPECT_REFUSED("finite", cosineSchedule({.rate = NAN}));
  EXPECT_REFUSED("final rate", cosineSchedule({.rate = 0.1, .minRate = 0.2}));
  EXPECT_REFUSED("-1 updates of warm-up", cosineSchedule({.warmup = -1}));
}

} // namespace
} // namespace ingot
