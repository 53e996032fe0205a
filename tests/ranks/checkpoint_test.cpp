// A checkpoint is written by all ranks and loads under any other layout.
#include "tests/ranks/launch.h"
#include "tests/support/device.h"
#include "tests/support/probe.h"
#include "tests/support/scratch_folder.h"

#include <sys/resource.h>

#include <csignal>
#include <fstream>

namespace ingot::test {
namespace {

namespace fs = std::filesystem;

/// Sizes that leave every shard padded, and a gain with fewer elements than there are ranks. The
/// head is tied to the embedding.
Program compileFor(const Sharding& sharding, int64_t vocabulary = 37, const Offload& offload = {}) {
  Graph g;
  const Scope root = g.root();
  Tensor x = nn::embedding(root / "tokens", g.input("ids", i32, {1, 3}), vocabulary, 10);
  x = nn::dropout(root / "drop", nn::mlp(root / "mlp", x, 12), 0.25);
  x = nn::linear(x * root.parameter("gain", {1}, init::ones()), g.parameter("tokens/weight"));
  g.minimize(crossEntropy(x, g.input("labels", i32, {1, 3})), AdamW{.rate = 0.01, .clip = 1});
  CompileOptions options = onTestDevice({.lossScaling = true, .sharding = sharding});
  options.offload = offload;
  return compile(g, options);
}

Values lossesUpTo(Trainer& trainer, int64_t steps, TrainOptions options = {}) {
  Values losses;
  options.steps = steps;
  options.microBatches = 4;
  options.onStep = [&](const StepReport& report) {
    EXPECT_FALSE(report.skipped) << report.gradNorm;
    losses.push_back(report.loss);
  };
  train(trainer, RandomTokens(trainer.program(), 37), options);
  return losses;
}

std::string contentOf(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

/// The jobs of one test share a folder, which the process that launches them owns.
class ShardedCheckpoints : public testing::Test {
protected:
  ShardedCheckpoints() {
    if (!isLaunched())
      setenv(kVariable, scratch_.emplace().path().c_str(), 1);
    folder = std::getenv(kVariable);
  }

  /// This rank's share of the eight micro-batches of a step.
  std::vector<Batch> shareOf(const Trainer& trainer) {
    std::vector<Batch> own;
    for (int i = trainer.dataRank(); i < 8; i += trainer.program().dataRanks()) {
      RandomTokens(trainer.program(), 37).read(100 + i, buffers_[i]);
      own.push_back(buffers_[i].batch());
    }
    return own;
  }

  /// Saves on 4 ranks, between two steps and inside one, and goes on from both on 2 and on 1.
  void changeLayouts(const Sharding& onFour, const Sharding& onTwo, int64_t vocabulary);

  fs::path folder;

private:
  static constexpr const char* kVariable = "INGOT_TEST_FOLDER";
  std::optional<ScratchFolder> scratch_;
  std::array<BatchBuffer, 8> buffers_;
};

void ShardedCheckpoints::changeLayouts(const Sharding& onFour, const Sharding& onTwo,
                                       int64_t vocabulary) {
  if (rankCount() == 4) {
    Trainer trainer(compileFor(onFour, vocabulary), {.seed = 1, .threads = 1});
    lossesUpTo(trainer, 2);
    EXPECT_EQ(trainer.save(folder / "between").ranks, 4);
    trainer.advance(shareOf(trainer), 4 / trainer.program().dataRanks());
    EXPECT_EQ(trainer.save(folder / "inside").partial->done, 4);
    return;
  }
  Trainer unbroken(compileFor({}, vocabulary), {.seed = 1, .threads = 1});
  Trainer resumed(rankCount() == 2 ? compileFor(onTwo, vocabulary) : unbroken.program(),
                  {.threads = 1});
  lossesUpTo(unbroken, 2);
  const fs::path own = folder / ("unbroken" + std::to_string(thisRank()));
  unbroken.save(own);
  if (rankCount() == 1) {
    // Through 4 ranks and then 2, every byte of the optimizer's state is as it was.
    for (const char* name : {"between", "again"}) {
      resumed.load(folder / name);
      resumed.save(folder / "whole");
      for (const char* file : {"weights.safetensors", "training.safetensors"})
        EXPECT_TRUE(contentOf(folder / "whole" / file) == contentOf(own / file)) << name << file;
    }
  }

  resumed.load(folder / "between");
  resumed.save(folder / "again");
  EXPECT_TRUE(sameBits(lossesUpTo(resumed, 4), lossesUpTo(unbroken, 4)));
  EXPECT_TRUE(sameBits(allWeights(resumed), allWeights(unbroken)));

  unbroken.load(own);
  resumed.load(folder / "inside");
  EXPECT_EQ(resumed.accumulate(shareOf(resumed)).loss, unbroken.accumulate(shareOf(unbroken)).loss);
  EXPECT_TRUE(sameBits(allWeights(resumed), allWeights(unbroken)));
}

TEST_F(ShardedCheckpoints, FromFourRanksResumeOnTwoAndOneWithTheSameBits) {
  const bool launched = ranOnRanks({4, 2});
  changeLayouts({.ranks = 4, .zero = 3}, {.ranks = 2, .zero = 1}, 37);
  if (launched) {
    EXPECT_TRUE(fs::exists(folder / "between/training-00004-of-00004.safetensors"));
    EXPECT_EQ(verifyCheckpoint(folder / "between").parameters.size(), 6);
  }
}

TEST_F(ShardedCheckpoints, OneRanksRequestOrTroubleIsEveryRanks) {
  if (ranOnRanks({2}))
    return;
  Trainer trainer(compileFor({.ranks = 2, .zero = 1}), {.threads = 1, .timeoutSeconds = 60});
  int reports = 0;
  CheckpointFolder checkpoints(folder, {.onDamage = [&](const auto&) { ++reports; }});
  EXPECT_TRUE(mentions(errorOf([&] { const CheckpointFolder second(folder); }), {"another run"}));
  const auto wantsToStop = [&] { return thisRank() == 1 && trainer.stepsRun() == 3; };
  lossesUpTo(trainer, 9, {.checkpoints = &checkpoints, .saveEvery = 2, .shouldStop = wantsToStop});
  EXPECT_EQ(trainer.stepsRun(), 3);
  EXPECT_EQ(checkpoints.newest()->step, 3);

  // Rank 1's disk is full.
  lossesUpTo(trainer, 4);
  rlimit before = {};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit full = {thisRank() == 1 ? 100 : before.rlim_cur, before.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full);
  const std::string error = errorOf<Error>([&] { checkpoints.save(trainer); });
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_TRUE(mentions(error, {"was not saved", "00002-of-00002", "on rank 1"}));

  together([&] {
    if (thisRank() == 0)
      fs::resize_file(folder / "step-00000003/training-00002-of-00002.safetensors", 9);
  });
  EXPECT_EQ(checkpoints.resume(trainer)->step, 2);
  EXPECT_EQ(reports, 1);
}

using LongShardedCheckpoints = ShardedCheckpoints;

TEST_F(LongShardedCheckpoints, TensorsOfSeveralPiecesKeepTheirBits) {
  std::ignore = ranOnRanks({4, 2});
  changeLayouts({.ranks = 4, .zero = 2}, {.ranks = 2, .zero = 3}, 100'003);
}

TEST_F(LongShardedCheckpoints, WholeReplicasKeepTheirBits) {
  std::ignore = ranOnRanks({4, 2});
  changeLayouts({.ranks = 4, .zero = 0}, {.ranks = 2, .zero = 2}, 37);
}

TEST_F(LongShardedCheckpoints, PassThroughSplitLayersLocalSumsAndOffload) {
  if (ranOnRanks({4}))
    return;
  Trainer alone(compileFor({}), {.seed = 1, .threads = 1});
  const fs::path own = folder / std::to_string(thisRank());
  lossesUpTo(alone, 2);
  alone.save(own / "between");
  alone.advance(shareOf(alone), 4);
  alone.save(own / "inside");
  alone.accumulate(shareOf(alone));
  const Values expected = allWeights(alone);

  const std::vector<std::pair<Sharding, Offload>> layouts = {
      {{.ranks = 4, .zero = 3, .tensorParallel = 2}, {}},
      {{.ranks = 4, .zero = 1, .reduction = Reduction::native}, {}},
      {{.ranks = 4, .zero = 2}, {.optimizer = true, .gradients = true, .parameters = true}}};
  for (const auto& [sharding, offload] : layouts) {
    SCOPED_TRACE(sharding.zero);
    Trainer trainer(compileFor(sharding, 37, offload), {.threads = 1});
    trainer.load(folder / "0/between");
    trainer.save(folder / "shared");
    alone.load(folder / "shared");
    alone.save(own / "back");
    for (const char* file : {"weights.safetensors", "training.safetensors"})
      EXPECT_TRUE(contentOf(own / "back" / file) == contentOf(own / "between" / file)) << file;

    // These layouts add in other orders.
    trainer.load(folder / "0/inside");
    trainer.accumulate(shareOf(trainer));
    EXPECT_TRUE(near(allWeights(trainer), expected, 1e-5));
    trainer.load(folder / "0/between");
    trainer.advance(shareOf(trainer), 4 / trainer.program().dataRanks());
    trainer.save(folder / "partial");
    alone.load(folder / "partial");
    alone.accumulate(shareOf(alone));
    EXPECT_TRUE(near(allWeights(alone), expected, 1e-5));
  }
}

TEST_F(LongShardedCheckpoints, PassThroughAContextGroup) {
  if (ranOnRanks({4}))
    return;
  Graph g;
  const Tensor x = nn::embedding(g.root() / "tokens", g.input("ids", i32, {1, 4}), 37, 6);
  const Tensor y = x + nn::selfAttention(g.root() / "attn", x, {.heads = 2, .dropout = 0.25});
  g.minimize(crossEntropy(nn::linear(g.root() / "head", y, 37), g.input("labels", i32, {1, 4})),
             SGD{.rate = 0.5, .momentum = 0.5});
  const fs::path own = folder / std::to_string(thisRank());
  Trainer alone(compile(g, onTestDevice()), {.seed = 1, .threads = 1});
  lossesUpTo(alone, 2);
  alone.save(own / "between");
  alone.accumulate(shareOf(alone));
  const Values expected = allWeights(alone);

  for (const Sharding& sharding :
       {Sharding{.ranks = 4, .zero = 3, .contextParallel = 2},
        Sharding{.ranks = 4, .zero = 1, .reduction = Reduction::native, .contextParallel = 2}}) {
    SCOPED_TRACE(sharding.zero);
    Trainer trainer(compile(g, onTestDevice({.sharding = sharding})), {.threads = 1});
    trainer.load(folder / "0/between");
    trainer.advance(shareOf(trainer), 2);
    trainer.save(folder / "partial");
    alone.load(folder / "partial");
    alone.accumulate(shareOf(alone));
    trainer.load(folder / "partial");
    trainer.accumulate(shareOf(trainer));
    for (const Trainer* each : {&alone, &trainer})
      EXPECT_TRUE(near(allWeights(*each), expected, tolerance(f32, {.roundings = 8, .terms = 32})));
  }
}

} // namespace
} // namespace ingot::test
