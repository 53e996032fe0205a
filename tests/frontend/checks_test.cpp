#include "tests/support/expectations.h"

#include <gmock/gmock.h>
#include <ingot/ingot.h>

namespace ingot::test {
namespace {

TEST(ConstantValue, IsKnownOnlyWithoutInputsStateAndRandomNumbers) {
  Graph g;
  const Scope s = g.root();
  const Tensor steps = cast(s.iota(3), f32);
  EXPECT_EQ(constantValue(steps * steps + steps), (std::vector<double>{0, 2, 6}));
  EXPECT_EQ(constantValue(sum(steps), 2), std::nullopt);
  EXPECT_EQ(constantValue(steps + g.input("x", f32, {3})), std::nullopt);
  EXPECT_EQ(constantValue(steps + s.parameter("w", {3}, init::zeros())), std::nullopt);
  EXPECT_EQ(constantValue(steps + uniform(s / "noise", {3})), std::nullopt);
  EXPECT_EQ(constantValue(where(s.training(), steps, 0)), std::nullopt);
}

TEST(Checked, FailsTheStepAtItsLineAndChangesNothing) {
  Graph g;
  const Tensor x = g.input("x", f32, {2});
  const Tensor w = g.root().parameter("w", {2}, init::ones());
  g.minimize(sum(w * checked(x, x > 0, "x must be positive", Here("model.py", 7))), SGD{.rate = 1});
  Trainer trainer(compile(g));
  const Values bad = {1, -1};
  const Values good = {1, 2};
  EXPECT_THAT(errorOf([&] { trainer.step({{"x", bad}}); }),
              testing::HasSubstr("model.py:7: error: x must be positive"));
  EXPECT_EQ(trainer.step({{"x", good}}).loss, 3);
}

} // namespace
} // namespace ingot::test
