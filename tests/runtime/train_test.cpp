#include "tests/runtime/refusal.h"
#include "tests/runtime/scratch_files.h"
#include "tests/runtime/tensor_file.h"
#include "tests/runtime/toy_program.h"

#include <ingot/log.h>
#include <ingot/tensor_data.h>
#include <ingot/train.h>

#include <algorithm>
#include <cmath>

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::Pair;

/// Remembers which micro-batches were asked for.
class RecordingData : public Data {
public:
  int64_t size() const override { return 2; }
  int64_t read(int64_t index, BatchBuffer& buffer) const override {
    indices.push_back(index);
    buffer.clear();
    std::ranges::fill(buffer.add<int32_t>("ids", 6), index);
    return 5;
  }

  mutable std::vector<int64_t> indices;
};

class TrainTest : public testing::Test {
protected:
  const ScratchFiles folder;
  const Program program = pack(toyTraining());
  Trainer trainer{program, {.maxSkips = 2}};
  const RecordingData data;
  /// Three windows, so that the second batch is half padding. Its labels are 1 to 9.
  const TextData text =
      TextData(folder.write("ids.bin", std::string_view("\0\1\2\3\4\5\6\7\10\11", 10)), program,
               {.idBytes = 1})
          .inOrder();
};

TEST_F(TrainTest, NumbersMicroBatchesByTheTrainersStep) {
  train(trainer, data, {.steps = 1, .microBatches = 2});
  const TrainResult result = train(trainer, data, {.steps = 3, .microBatches = 2});
  EXPECT_THAT(data.indices, ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_EQ(result.lastStep.step, 3);
  EXPECT_EQ(result.lastStep.tokens, 10);
  EXPECT_GT(result.lastStep.milliseconds, 0);
  EXPECT_FALSE(result.validation);
  EXPECT_EQ(trainer.gradient("weights")[4], 3);
  EXPECT_EQ(trainer.gradient("weights")[5], 3);
}

TEST_F(TrainTest, DataThatCannotBeReadEndsTheRunAtItsOwnStep) {
  struct : RecordingData {
    int64_t read(int64_t index, BatchBuffer& buffer) const override {
      if (index == 2)
        throw InputError("unreadable");
      return RecordingData::read(index, buffer);
    }
  } faulty;
  int reports = 0;
  EXPECT_REFUSED("unreadable",
                 train(trainer, faulty, {.steps = 5, .onStep = [&](const auto&) { ++reports; }}));
  EXPECT_EQ(reports, 2);
  EXPECT_EQ(trainer.stepsRun(), 2);
}

TEST_F(TrainTest, ReadsAgainAfterACallbackTakesAStepOfItsOwn) {
  const std::vector<int32_t> ids(6, 9);
  const auto interpose = [&](const StepReport& report) {
    if (report.step == 1)
      trainer.step({{"ids", ids}});
  };
  train(trainer, data, {.steps = 3, .onStep = interpose});
  EXPECT_EQ(trainer.gradient("weights")[2], 6);
}

TEST_F(TrainTest, ValidationWeighsBatchesByTheirTargets) {
  const Validation whole = validate(trainer, text);
  EXPECT_DOUBLE_EQ(whole.loss, 5);
  EXPECT_EQ(whole.tokens, 9);
  EXPECT_DOUBLE_EQ(validate(trainer, text, {.batches = 1}).loss, 3.5);
  EXPECT_EQ(validate(trainer, text, {.batches = 99}).tokens, 9);
}

TEST_F(TrainTest, ValidationCountsEverySampleAlikeWithoutAMask) {
  for (const int samples : {2, 3, 7}) {
    // The loss is the mean label, and sample i has three labels of i * i.
    std::vector<int32_t> labels(3 * samples);
    for (int i = 0; i < 3 * samples; ++i)
      labels[i] = (i / 3) * (i / 3);
    const std::vector<int32_t> ids(labels.size());
    const auto file = folder.write("a.safetensors", TensorFile()
                                                        .add("ids", "I32", {samples, 3}, ids)
                                                        .add("labels", "I32", {samples, 3}, labels)
                                                        .bytes());
    const MemoryData memory({{"ids", ids}, {"labels", labels}}, program);
    const TensorData shuffled(file, program);
    const TensorData ordered = shuffled.inOrder();
    for (const Data* each : std::initializer_list<const Data*>{&memory, &shuffled, &ordered}) {
      const Validation result = validate(trainer, *each);
      EXPECT_EQ(result.tokens, samples);
      EXPECT_DOUBLE_EQ(result.loss, (samples - 1) * ((2 * samples) - 1) / 6.0);
    }
  }
}

TEST_F(TrainTest, ValidatesInPartOnTheWayAndWholeAtTheEnd) {
  std::vector<std::pair<int64_t, int64_t>> seen;
  const auto record = [&](const Validation& done) { seen.emplace_back(done.step, done.tokens); };
  const TrainResult result = train(
      trainer, data,
      {.steps = 6, .validation = &text, .evalEvery = 2, .evalBatches = 1, .onValidation = record});
  EXPECT_THAT(seen, ElementsAre(Pair(2, 6), Pair(4, 6), Pair(6, 9)));
  EXPECT_DOUBLE_EQ(result.validation->loss, 5);
}

TEST_F(TrainTest, ReportsEverySkipOfAStreakThatEndsIt) {
  trainer.set("weights", std::vector<float>(256, NAN));
  std::vector<bool> skips;
  const auto record = [&](const StepReport& report) { skips.push_back(report.skipped); };
  EXPECT_THROW(train(trainer, data, {.steps = 9, .onStep = record}), DivergenceError);
  EXPECT_THAT(skips, ElementsAre(true, true));
}

TEST_F(TrainTest, RefusesBadOptionsBeforeTheFirstStep) {
  const RandomTokens endless(program, 256);
  EXPECT_REFUSED("never ends", train(trainer, data, {.steps = 1, .validation = &endless}));
  EXPECT_REFUSED("needs validation data", train(trainer, data, {.steps = 1, .evalEvery = 1}));
  EXPECT_REFUSED("at least one micro-batch", train(trainer, data, {.steps = 1, .microBatches = 0}));
  EXPECT_EQ(trainer.stepsRun(), 0);
}

TEST(Log, WritesEachLineAtOnceWithDigitsThatRoundTrip) {
  const ScratchFiles folder;
  Log log(folder / "log");
  log.write(StepReport{{3, std::nextafter(1.0F, 2.0F), INFINITY, 1e-5F, 65536, true}, 768, 2.5});
  log.write(Validation{.step = 3, .loss = NAN, .tokens = 9});
  EXPECT_EQ(folder.read("log"),
            R"({"step":3,"loss":1.0000001,"grad_norm":null,"lr":1e-05,"loss_scale":65536.0,)"
            R"("skipped":true,"tokens":768,"step_ms":2.5})"
            "\n"
            R"({"step":3,"val_loss":null,"val_tokens":9})"
            "\n");
}

TEST(Log, ReplacesOnlyWhatItsOwnRunWrote) {
  const ScratchFiles folder;
  const std::string older = "{\"step\":1,\"loss\":5}\n";
  EXPECT_REFUSED("the log of another run", Log(folder.write("log", older)));
  Log log(folder / "log", 0);
  EXPECT_REFUSED("another run is writing", Log(folder / "log", 0));
  EXPECT_EQ(folder.read("log"), older);
  log.write(Validation{});
  EXPECT_EQ(folder.read("log"), "{\"step\":0,\"val_loss\":0.0,\"val_tokens\":0}\n");
  EXPECT_REFUSED("no training log", Log(folder.write("notes", "mine"), 0));
  EXPECT_REFUSED("not of a training log", Log(folder.write("recipe", "{\"step\":\"stir\"}\n"), 0));
  EXPECT_REFUSED("cannot write", Log(folder / "missing/log"));
}

} // namespace
} // namespace ingot::test
