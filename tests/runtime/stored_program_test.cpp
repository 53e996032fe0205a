// Programs that earlier releases saved must still run. The fixtures are never made again.

#include <gtest/gtest.h>
#include <ingot/runtime.h>

namespace ingot {
namespace {

// Compiled for x86-64-v3 in bf16 from: "frozen" [2, 2], all 0.1; "trained" [2, 2], all ones;
// x [2, 2], with a gradient; loss = sum(x trained frozen); SGD at rate 0.25.
TEST(StoredProgram, Version4HoldsItsWeightsIn16Bits) {
  const Program program = Program::load("fixtures/program_v4.ingot");
  EXPECT_EQ(program.layouts().at(0).held, bf16);
  EXPECT_TRUE(program.layouts().at(1).copied);
#if defined(__x86_64__)
  Trainer trainer(program);
  EXPECT_EQ(trainer.get("frozen"), std::vector<float>(4, 0.1F));
  const std::vector<float> ones(4, 1);
  const std::vector<float> nearlyOnes(4, 1.001F);
  trainer.set("frozen", nearlyOnes);
  trainer.set("trained", std::vector<float>(4, 2));
  EXPECT_EQ(trainer.step({{"x", ones}}).loss, 32);
  EXPECT_EQ(trainer.step({{"x", ones}}).loss, 16);
  EXPECT_EQ(trainer.get("frozen"), nearlyOnes);
#endif
}

} // namespace
} // namespace ingot
