// Imported modules against PyTorch's results in f64, and their errors.

#include "tests/importer/modules.h"
#include "tests/support/fixture.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/zip_entries.h"
#include "training/pt2/stored_tensors.h"

#include <ingot/checkpoint.h>
#include <ingot/train.h>

namespace ingot::test {
namespace {

using testing::HasSubstr;

const double kBound = tolerance(f32, {.roundings = 100, .terms = 144});

const Fixture& reference() {
  static const Fixture kReference("pt2/reference");
  return kReference;
}

std::vector<double> expected(const std::string& name) { return reference().read<double>(name); }

std::string lineMarked(const std::string& mark) {
  return fmt::format("make_pt2.py:{}", reference().read<int32_t>("lines/" + mark).at(0));
}

void expectPyTorchsStep(Trainer trainer, const std::string& module, double bound) {
  const StepResult step = trainer.step(Samples(module, trainer)[0]);
  EXPECT_TRUE(near({step.loss}, expected(module + "/loss"), bound));
  const std::vector<std::string> keys = reference().list(module + "/gradients");
  ASSERT_FALSE(keys.empty());
  std::vector<double> all;
  for (const std::string& key : keys)
    std::ranges::copy(expected(fmt::format("{}/gradients/{}", module, key)),
                      std::back_inserter(all));
  // The norm shows that nothing else has a gradient.
  EXPECT_NEAR(step.gradNorm / norm(all), 1, bound);
  for (const std::string& key : keys)
    EXPECT_LE(gradientError(trainer.gradient(pt2::pathOfKey(key)),
                            expected(fmt::format("{}/gradients/{}", module, key)), norm(all)),
              bound)
        << key;
  for (const std::string& key : reference().list(module + "/buffers"))
    EXPECT_TRUE(near(trainer.get(pt2::pathOfKey(key)),
                     expected(fmt::format("{}/buffers/{}", module, key)), bound))
        << key;
}

class Imported : public testing::TestWithParam<std::string> {};

TEST_P(Imported, HasPyTorchsLossGradientsAndBuffers) {
  expectPyTorchsStep(trainerOf(GetParam()), moduleOf(GetParam()), kBound);
}

INSTANTIATE_TEST_SUITE_P(Forms, Imported,
                         testing::Values("lm", "lm_decomposed", "cnn", "cnn_decomposed", "views",
                                         "views_decomposed", "detached"),
                         [](const auto& info) { return info.param; });

TEST(ImportedGradients, OfADetachedViewAreRightOrRefused) {
  std::optional<Trainer> trainer;
  const std::string refusal = errorOf([&] { trainer = trainerOf("detached_decomposed"); });
  if (trainer)
    expectPyTorchsStep(std::move(*trainer), "detached", kBound);
  else
    EXPECT_THAT(refusal, HasSubstr("detach"));
}

TEST(ImportedWeights, TiedOnesAreOneAndFrozenOnesStay) {
  Trainer trainer = trainerOf("lm", {.optimizer = AdamW{.rate = 0.1, .weightDecay = 0.1}});
  EXPECT_EQ(std::ranges::count(trainer.program().parameters(), "head/weight", &TensorInfo::name),
            0);
  const Values positions = trainer.get("positions");
  const Values tokens = trainer.get("tokens/weight");
  trainer.step(Samples("lm", trainer)[0]);
  EXPECT_TRUE(sameBits(trainer.get("positions"), positions));
  EXPECT_FALSE(sameBits(trainer.get("tokens/weight"), tokens));
}

TEST(ImportedWeights, MustBeLoadedBeforeAnythingRuns) {
  Trainer trainer(programOf("lm"));
  Samples samples("lm", trainer);
  EXPECT_NE(errorOf([&] { trainer.loadWeights(archiveNamed("cnn")); }), "");
  EXPECT_THAT(errorOf([&] { trainer.step(samples[0]); }), HasSubstr("holds no weights"));
  EXPECT_THAT(errorOf([&] { trainer.evaluate(samples[0]); }), HasSubstr("holds no weights"));
  EXPECT_THAT(errorOf([&] { stateDictOf(trainer); }), HasSubstr("holds no weights"));
  const ScratchFolder folder;
  EXPECT_THAT(errorOf([&] { trainer.save(folder.path() / "a"); }), HasSubstr("holds no weights"));

  StateDict most = stateDictOf(archiveNamed("lm"));
  ASSERT_EQ(std::erase_if(most, [](const auto& tensor) { return tensor.key == "positions"; }), 1);
  loadStateDict(trainer, most, {.allowMissing = true});
  EXPECT_THAT(errorOf([&] { trainer.step(samples[0]); }), HasSubstr("'positions'"));
  trainer.set("positions", Values(48));
  EXPECT_EQ(trainer.step(samples[0]).step, 1);
}

TEST(ImportedEvaluation, HasNoDropout) {
  Trainer trainer = trainerOf("lm_dropout", {.evaluation = "lm"});
  Samples samples("lm", trainer);
  EXPECT_TRUE(near({trainer.evaluate(samples[0]).loss}, expected("lm/evaluation"), kBound));
  const float first = trainer.step(samples[0]).loss;
  EXPECT_FALSE(near({first}, expected("lm/loss"), 100 * kBound));
  EXPECT_NE(trainer.step(samples[0]).loss, first);
}

TEST(ImportedEvaluation, TakesTheRunningStatisticsAndLeavesThem) {
  Trainer trainer = trainerOf("cnn", {.evaluation = "cnn_eval"});
  Samples samples("cnn", trainer);
  EXPECT_TRUE(near({trainer.evaluate(samples[0]).loss}, expected("cnn/evaluation"), kBound));
  EXPECT_TRUE(near(trainer.predict(samples[0]).at("result"), expected("cnn/evaluation"), kBound));
  EXPECT_TRUE(near({static_cast<float>(validate(trainer, samples.data).loss)}, expected("cnn/mean"),
                   kBound));
  expectPyTorchsStep(std::move(trainer), "cnn", kBound);
}

TEST(ImportedEvaluation, WithoutItsExportIsRightOrRefused) {
  for (const std::string name : {"lm_dropout", "cnn", "cnn_decomposed"}) {
    Trainer trainer = trainerOf(name);
    Samples samples(moduleOf(name), trainer);
    float loss = 0;
    if (errorOf([&] { loss = trainer.evaluate(samples[0]).loss; }).empty())
      EXPECT_TRUE(near({loss}, expected(moduleOf(name) + "/evaluation"), kBound)) << name;
  }
}

TEST(ImportedEvaluation, OfNoiseNeedsItsExport) {
  Trainer alone = trainerOf("noisy");
  Samples samples("views", alone);
  EXPECT_THAT(errorOf([&] { alone.evaluate(samples[0]); }), HasSubstr("cannot evaluate"));
  EXPECT_THAT(errorOf([&] { alone.predict(samples[0]); }), HasSubstr("cannot predict"));
  EXPECT_THAT(errorOf([&] { validate(alone, samples.data); }), HasSubstr("cannot evaluate"));
  EXPECT_THAT(
      errorOf([&] { train(alone, samples.data, {.steps = 1, .validation = &samples.data}); }),
      HasSubstr("cannot validate"));
  EXPECT_EQ(alone.stepsRun(), 0);
  // A buffer that is in no state dict starts from the archive's value too.
  alone.step(samples[0]);
  EXPECT_EQ(alone.get("level"), Values{2.5});

  Trainer both = trainerOf("noisy", {.evaluation = "noisy_eval"});
  EXPECT_EQ(both.evaluate(samples[0]).loss, both.evaluate(samples[0]).loss);
}

TEST(ImportedErrors, ListAllUnsupportedOpsWithTheirLines) {
  Graph graph;
  EXPECT_TRUE(mentions(errorOf([&] { importModule(graph, archiveNamed("unsupported")); }),
                       {"eigvalsh", lineMarked("eigenvalues"), "airy_ai", lineMarked("airy")}));
}

TEST(ImportedErrors, OfADamagedProgramAreRefusals) {
  const ScratchFolder folder;
  for (const std::string axis : {"1e300", "0.5", "7"}) {
    ZipEntries entries = readZip(archiveNamed("views"));
    std::string& program = entries.at("models/model.json");
    const std::string before = R"("name": "dim", "arg": {"as_int": )";
    program.replace(program.find(before) + before.size(), 1, axis);
    Graph graph;
    EXPECT_NE(errorOf([&] { importModule(graph, writeZip(folder.path() / "a.pt2", entries)); }), "")
        << axis;
  }
}

TEST(ImportedErrors, NameTheLineOfAnOverflowAndOfABadIndex) {
  Trainer trainer = trainerOf("indices");
  const auto errorAt = [&](int32_t id, int32_t label) {
    std::vector<int32_t> ids(24);
    std::vector<int32_t> labels(24);
    ids[5] = id;
    labels[5] = label;
    return errorOf([&] { trainer.step({{"ids", ids}, {"labels", labels}}); });
  };
  EXPECT_EQ(errorAt(46340, 6), "");
  EXPECT_THAT(errorAt(46341, 6), HasSubstr(lineMarked("overflow")));
  EXPECT_TRUE(mentions(errorAt(1, 7), {lineMarked("index"), "is 7"}));
  EXPECT_EQ(trainer.stepsRun(), 1);
}

} // namespace
} // namespace ingot::test
