// Programs that earlier releases saved must still run. The fixtures are never made again.

#include <gtest/gtest.h>
#include <ingot/runtime.h>

namespace ingot {
namespace {

// Compiled for x86-64-v3 from: w [2], all ones; y = sum(w x); loss = y; SGD at rate 0.25.
TEST(StoredProgram, Version1Trains) {
  const Program program = Program::load("fixtures/program_v1.ingot");
  EXPECT_EQ(program.plan().parameters, 2);
#if defined(__x86_64__)
  Trainer trainer(program);
  const std::vector<float> x = {3, 4};
  const StepResult result = trainer.step({{"x", x}});
  EXPECT_EQ(result.loss, 7);
  EXPECT_EQ(result.gradNorm, 5);
  EXPECT_EQ(trainer.get("w"), (std::vector<float>{0.25, 0}));
  EXPECT_EQ(trainer.predict({{"x", x}}).at("y"), std::vector<float>{0.75});
#endif
}

} // namespace
} // namespace ingot
