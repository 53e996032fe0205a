#include "tests/optimizers/patterns.h"
#include "tests/support/fixture.h"
#include "tests/support/scratch_folder.h"

namespace ingot::test {
namespace {

Weights averagesOf(Trainer& trainer) {
  Weights weights;
  trainer.withAveragedWeights([&] { weights = weightsOf(trainer); });
  return weights;
}

TEST(Averages, FollowPyTorch) {
  const Fixture fixture("optimizer_reference");
  for (const auto& [kind, averaging] :
       {std::pair{"ema", Averaging{.decay = 0.75}}, {"equal", {.decay = {}, .start = 1}}}) {
    Trainer trainer = transformer(averaged(kPlainMuon, averaging));
    const Weights first = weightsOf(trainer);
    EXPECT_TRUE(sameBits(averagesOf(trainer), first));
    trainTransformer(trainer, kSteps);
    for (const auto& [path, average] : averagesOf(trainer))
      EXPECT_TRUE(near(difference(average, first.at(path)),
                       fixture.read(std::string("average/") + kind + "/" + path),
                       tolerance(f32, {.roundings = 4096, .terms = 48})))
          << kind << " " << path;
  }
}

TEST(Averages, AreEvaluatedSavedAndLoadedAndChangeNoBitOfTraining) {
  const AdamW adam = {.rate = 0.05};
  const CompileOptions options = {.precision = bf16};
  Trainer plain = transformer(adam, options);
  Trainer trainer = transformer(averaged(adam, {.decay = 0.5}), options);
  trainTransformer(plain, 4);
  trainTransformer(trainer, 3);
  const std::vector<int32_t> ids = picks(0, 11, 48);
  const Batch batch = {{"ids", ids}, {"labels", ids}};
  float loss = 0;
  trainer.withAveragedWeights([&] { loss = trainer.evaluate(batch).loss; });
  EXPECT_NE(loss, trainer.evaluate(batch).loss);
  const ScratchFolder folder;
  trainer.save(folder.path() / "checkpoint");
  trainTransformer(trainer, 1);
  EXPECT_TRUE(sameBits(weightsOf(trainer), weightsOf(plain)));

  plain.loadWeights(folder.path() / "checkpoint", {.averaged = true});
  EXPECT_EQ(plain.evaluate(batch).loss, loss);
  Trainer resumed(trainer.program());
  resumed.load(folder.path() / "checkpoint");
  trainTransformer(resumed, 1);
  EXPECT_TRUE(sameBits(averagesOf(resumed), averagesOf(trainer)));
}

TEST(Averages, RefuseWhatWouldMixThemWithTheWeights) {
  Trainer trainer = transformer(averaged(SGD{.rate = 0.5}));
  trainTransformer(trainer, 2);
  const Weights own = weightsOf(trainer);
  const ScratchFolder folder;
  const std::filesystem::path path = folder.path() / "checkpoint";
  const auto inside = [&](const std::function<void()>& body) {
    return errorOf([&] { trainer.withAveragedWeights(body); });
  };
  EXPECT_TRUE(mentions(inside([&] { trainTransformer(trainer, 1); }), {"cannot run a step"}));
  EXPECT_TRUE(mentions(inside([&] { trainer.save(path); }), {"cannot save"}));
  EXPECT_TRUE(mentions(inside([&] { trainer.loadWeights(path); }), {"cannot load"}));
  EXPECT_TRUE(sameBits(weightsOf(trainer), own));

  Trainer plain = transformer(SGD{});
  plain.save(path);
  EXPECT_TRUE(mentions(errorOf([&] { averagesOf(plain); }), {"keeps no averaged weights"}));
  EXPECT_TRUE(mentions(errorOf([&] { plain.loadWeights(path, {.averaged = true}); }),
                       {"holds no averaged weights"}));
  EXPECT_TRUE(mentions(errorOf([] { averaged(SGD{}, {.decay = 1}); }), {"decay", "[0, 1)"}));
}

} // namespace
} // namespace ingot::test
