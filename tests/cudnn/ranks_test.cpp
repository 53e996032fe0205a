// cuDNN's attention under ZeRO and across a resume. Each rank has a simulated GPU of its own.

#include "tests/ranks/launch.h"
#include "tests/runtime/cuda/knob.h"
#include "tests/support/scratch_folder.h"

#include <gtest/gtest.h>
#include <ingot/ingot.h>

namespace ingot::test {
namespace {

constexpr const char* kLibrary = "INGOT_SIM_CUDNN";
constexpr int64_t kVocabulary = 32;

Program modelOn(const Sharding& sharding) {
  Graph g;
  Tensor x = nn::embedding(g.root() / "tokens", g.input("ids", i32, {1, 64}), kVocabulary, 16);
  x = x + nn::selfAttention(g.root() / "attn", x, {.heads = 2, .causal = true});
  x = nn::linear(g.root() / "head", x, kVocabulary);
  g.minimize(crossEntropy(x, g.input("labels", i32, {1, 64})), AdamW{.rate = 0.01});
  return compile(
      g, {.precision = bf16, .device = DeviceKind::cuda, .arch = "sm_90", .sharding = sharding});
}

/// All weights, once the trainer has done `steps` steps of two micro-batches.
Outputs weightsAfter(Trainer& trainer, int64_t steps) {
  train(trainer, RandomTokens(trainer.program(), kVocabulary), {.steps = steps, .microBatches = 2});
  Outputs weights;
  for (const TensorInfo& parameter : trainer.program().parameters())
    weights[parameter.name] = trainer.get(parameter.name);
  return weights;
}

Outputs weightsOf(const Program& program, const std::string& library = "") {
  const Knob behaviour(kLibrary, library);
  Trainer trainer(program);
  return weightsAfter(trainer, 2);
}

class LongCudnnOnRanks : public ::testing::Test {
protected:
  LongCudnnOnRanks() {
    if (!isLaunched())
      setenv(kFolder, scratch_.emplace().path().c_str(), 1);
  }

  /// Saves after one step, and takes the second with the other program and library.
  static Outputs resumed(const Program& first, const std::string& firstLibrary,
                         const Program& second, const std::string& secondLibrary) {
    const auto file = std::filesystem::path(std::getenv(kFolder)) / ("after-" + firstLibrary);
    {
      const Knob behaviour(kLibrary, firstLibrary);
      Trainer trainer(first);
      weightsAfter(trainer, 1);
      trainer.save(file);
    }
    const Knob behaviour(kLibrary, secondLibrary);
    Trainer trainer(second);
    trainer.load(file);
    return weightsAfter(trainer, 2);
  }

private:
  static constexpr const char* kFolder = "INGOT_TEST_CHECKPOINTS";

  std::optional<ScratchFolder> scratch_;
  Knob capability_{"INGOT_SIM_COMPUTE_CAPABILITY", "90"};
};

TEST_F(LongCudnnOnRanks, KeepsItsBitsUnderZeroAndAcrossAResume) {
  if (ranOnRanks({2}))
    return;
  const Program alone = modelOn({});
  const Program zero1 = modelOn({.ranks = 2, .zero = 1});
  const Program zero3 = modelOn({.ranks = 2, .zero = 3});
  const Knob noStoredChoices("INGOT_CACHE_MIB", "0");
  const Outputs library = weightsOf(alone);
  const Outputs own = weightsOf(alone, "none");
  ASSERT_NE(library, own);

  EXPECT_EQ(weightsOf(zero1), library);
  EXPECT_EQ(weightsOf(zero3), library);
  // By itself rank 1 would admit cuDNN.
  EXPECT_EQ(weightsOf(zero3, thisRank() == 0 ? "wrong" : ""), own);

  EXPECT_EQ(resumed(zero3, "", zero1, ""), library);
  // A run that fell back stays with Ingot's kernels where cuDNN would now be admitted.
  EXPECT_EQ(resumed(zero1, "wrong", zero3, ""), own);
}

} // namespace
} // namespace ingot::test
