// Steps of more micro-batches, or larger ones, than the host may hold beside the plan.

#include "tests/support/probe.h"

#include <set>

namespace ingot::test {
namespace {

constexpr int64_t kRows = 2;
constexpr int64_t kClasses = 3;

/// With dropout and a count of targets, which differ from one micro-batch to the next.
Program classifier(int64_t width) {
  Graph g;
  const Tensor x = reshape(slice(g.input("x", f32, {kRows, width}), 1, width - 4, width), {-1, 4});
  const Tensor logits =
      nn::linear(g.root() / "head", nn::dropout(g.root() / "drop", x, 0.25), kClasses);
  g.minimize(crossEntropy(logits, g.input("labels", i32, {kRows})), AdamW{.rate = 0.1});
  return compile(g, onTestDevice());
}

/// The same samples at any width. It notes where it was asked to put them.
class Samples : public Data {
public:
  explicit Samples(int64_t width) : width_(width) {}

  int64_t size() const override { return 5; }
  int64_t read(int64_t index, BatchBuffer& buffer) const override {
    onRead(index);
    buffer.clear();
    const std::span<int32_t> labels = buffer.add<int32_t>("labels", kRows);
    labels[0] = index == badIndex ? kClasses : index % kClasses;
    labels[1] = index % 4 == 0 ? kIgnoredLabel : 1;
    const std::span<float> x = buffer.add<float>("x", kRows * width_);
    for (int64_t row = 0; row < kRows; ++row)
      std::ranges::copy(randomValues(4, (index * kRows) + row), &x[((row + 1) * width_) - 4]);
    places.insert(x.data());
    return index % 4 == 0 ? 1 : 2;
  }

  std::function<void(int64_t)> onRead = [](int64_t) {};
  int64_t badIndex = -1;
  mutable std::set<const float*> places;

private:
  int64_t width_;
};

TEST(Streaming, ManyMicroBatchesShareOneBufferAndKeepTheirBits) {
  constexpr int kMany = 260;
  const Samples data(4);
  std::vector<BatchBuffer> buffers(kMany);
  std::vector<Batch> batches;
  for (BatchBuffer& buffer : buffers) {
    data.read(std::ssize(batches), buffer);
    batches.push_back(buffer.batch());
  }
  Trainer given(classifier(4));
  const StepResult expected = given.accumulate(batches);

  for (const int done : {0, 100}) {
    Trainer trainer(classifier(4));
    if (done > 0)
      trainer.advance(batches, done);
    data.places.clear();
    const StepReport report = train(trainer, data, {.steps = 1, .microBatches = kMany}).lastStep;
    EXPECT_EQ(data.places.size(), 1);
    EXPECT_EQ(report.tokens, (2 * kMany) - (kMany / 4));
    EXPECT_EQ(report.loss, expected.loss);
    EXPECT_TRUE(sameBits(allWeights(trainer), allWeights(given)));
  }
}

/// Two such micro-batches are more than a host holds, and on a CPU one is.
int64_t largeWidth() { return static_cast<int64_t>(isOnGpu() ? 65_MiB : 17_MiB) / kRows / 4; }

TEST(Streaming, LargeMicroBatchesHaveTheBitsOfSmallOnes) {
  const auto resultsAt = [](int64_t width) {
    Trainer trainer(classifier(width));
    const Samples data(width);
    const TrainResult result =
        train(trainer, data, {.steps = 2, .microBatches = 3, .validation = &data});
    return std::tuple(result.lastStep.loss, result.lastStep.tokens, result.validation->loss,
                      allWeights(trainer));
  };
  EXPECT_EQ(resultsAt(largeWidth()), resultsAt(4));
}

TEST(Streaming, BadDataInTheMiddleOfAStepChangesNothing) {
  Trainer trainer(classifier(largeWidth()));
  const Values first = allWeights(trainer);
  Samples data(largeWidth());
  const auto refusal = [&] {
    return errorOf([&] { train(trainer, data, {.steps = 1, .microBatches = 3}); });
  };
  data.badIndex = 1;
  EXPECT_TRUE(mentions(refusal(), {"labels[0] is 3", "in micro-batch 1"}));
  data.badIndex = -1;
  data.onRead = [](int64_t index) {
    if (index == 2)
      throw InputError("unreadable");
  };
  EXPECT_EQ(refusal(), "unreadable");
  if (!isOnGpu()) {
    data.onRead = [&](int64_t) { trainer.evaluate({}); };
    EXPECT_TRUE(mentions(refusal(), {"Data::read cannot run the trainer"}));
  }
  EXPECT_FALSE(trainer.partialStep());
  EXPECT_TRUE(sameBits(allWeights(trainer), first));

  data.onRead = [](int64_t) {};
  EXPECT_EQ(refusal(), "");
  Trainer untroubled(classifier(4));
  train(untroubled, Samples(4), {.steps = 1, .microBatches = 3});
  EXPECT_TRUE(sameBits(allWeights(trainer), allWeights(untroubled)));
}

} // namespace
} // namespace ingot::test
