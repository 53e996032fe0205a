#include "tests/support/expectations.h"

#include <ingot/schedule.h>

namespace ingot::test {
namespace {

constexpr ScheduleOptions kOptions = {
    .rate = 8, .minRate = 4, .warmup = 2, .steps = 6, .decayFraction = 0.3};

std::vector<double> ratesOf(const Schedule& schedule) {
  std::vector<double> rates(8);
  for (size_t updates = 0; updates < rates.size(); ++updates)
    rates[updates] = schedule(static_cast<int64_t>(updates));
  return rates;
}

TEST(Schedules, WarmUpAndThenTakeTheirShapes) {
  using Rates = std::vector<double>;
  EXPECT_EQ(ratesOf(linearSchedule(kOptions)), (Rates{4, 8, 8, 7, 6, 5, 4, 4}));
  EXPECT_EQ(ratesOf(wsdSchedule(kOptions)), (Rates{4, 8, 8, 8, 8, 6, 4, 4}));
  EXPECT_EQ(ratesOf(constantSchedule(kOptions)), (Rates{4, 8, 8, 8, 8, 8, 8, 8}));
}

TEST(Schedules, WsdDecaysNoEarlierThanTheWarmUpEnds) {
  ScheduleOptions options = kOptions;
  options.decayFraction = 1;
  EXPECT_EQ(ratesOf(wsdSchedule(options)), ratesOf(linearSchedule(options)));
  options.decayFraction = 1.5;
  EXPECT_TRUE(mentions(errorOf([&] { wsdSchedule(options); }), {"0 to 1", "1.5"}));
}

} // namespace
} // namespace ingot::test
