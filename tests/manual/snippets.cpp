// The manual's C++ snippets, each with what its page takes for granted. run.py starts the test that
// is named after a page, in the folder where that page's commands have run.

#include <ingot/ingot.h>
#include <ingot/models/commands.h>

#include <atomic>
#include <iostream>

namespace ingot::test {
namespace {

namespace fs = std::filesystem;

Graph languageModel() {
  models::ZooModel model("gpt-tiny");
  for (const auto& [key, value] : Metadata{{"layers", "1"}, {"width", "16"}, {"seq", "8"}})
    model.set(key, value);
  Graph g;
  g.minimize(model.declare(g).loss, AdamW{});
  return g;
}

/// A few steps on one batch must lower the loss.
void expectToLearn(const Graph& g) {
  const Program program = compile(g);
  Trainer trainer(program);
  BatchBuffer buffer;
  RandomData(program).read(0, buffer);
  const float before = trainer.evaluate(buffer.batch()).loss;
  for (int step = 0; step < 20; ++step)
    trainer.step(buffer.batch());
  EXPECT_LT(trainer.evaluate(buffer.batch()).loss, before);
}

struct Training {
  Training() { data.read(0, buffer); }

  Program program = compile(languageModel());
  Trainer trainer{program};
  TextData data{"corpus.txt", program};
  BatchBuffer buffer;
};

TEST(Api, WeightSharing) {
  Graph g;
  Tensor x = g.input("x", f32, {2, 8});
#include "api_1.inc"
  EXPECT_EQ(g.parameterPaths().size(), 4);
  EXPECT_EQ(g.parameterPaths("shared/mlp"), g.parameterPaths());
}

TEST(Checkpoints, SaveAndLoad) {
  Training t;
  auto& [program, trainer, data, buffer] = t;
#include "checkpoints_1.inc"
  EXPECT_EQ(describeCheckpoint("pretrained").metadata.at("corpus"), "v2");
}

TEST(Checkpoints, ARunsFolder) {
  static std::atomic<bool> interrupted = true;
  const auto run = [] {
    Training t;
    Trainer& trainer = t.trainer;
    const TextData& data = t.data;
    const auto warn = [](const auto&...) { ADD_FAILURE(); };
#include "checkpoints_2.inc"
  };
  EXPECT_EQ(run(), 75);
  interrupted = false;
  EXPECT_EQ(run(), 0);
  EXPECT_EQ(describeCheckpoint("runs/a").step, 10000);
}

TEST(Checkpoints, InsideAStep) {
  Training t;
  Trainer& trainer = t.trainer;
  const std::vector microBatches(10, t.buffer.batch());
#include "checkpoints_3.inc"
  EXPECT_EQ(trainer.stepsRun(), 1);
}

TEST(CommandLine, FromCpp) {
#include "command-line_1.inc"
  EXPECT_EQ(describeCheckpoint("cpp-run").programMetadata.at("run.precision"), "bf16");
  EXPECT_TRUE(text.starts_with("Once upon"));
}

TEST(Data, Documents) {
  const TokenShape program(2, 16, true);
#include "data_1.inc"
  EXPECT_GT(data.heldOut().size(), 0);
}

TEST(Debugging, Blame) {
  Graph g;
  const Tensor x = nn::linear(g.root() / "layer", g.input("x", f32, {2, 4}), 4);
  g.minimize(sum(log(x - x)), AdamW{});
  Trainer trainer(compile(g));
  const RandomData data(trainer.program());
  testing::internal::CaptureStderr();
#include "debugging_1.inc"
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("comes from log"));
}

TEST(Estimates, FromCpp) {
  const Program program = compile(languageModel());
#include "estimates_1.inc"
  EXPECT_GT(step.computeMilliseconds,
            estimate(program, {.cluster = step.cluster}).stepMilliseconds);
}

TEST(Experts, AMixture) {
  Graph g;
  const Scope scope = g.root();
  const Tensor x = g.input("x", f32, {2, 8, 16});
  const Tensor labels = g.input("labels", i32, {2, 8});
  const auto head = [&](const Tensor& h) { return nn::linear(scope / "head", h, 10); };
#include "experts_1.inc"
  expectToLearn(g);
}

TEST(Experts, AMixtureThatDropsNoToken) {
  Graph g;
  const Scope scope = g.root();
  const Tensor x = g.input("x", f32, {2, 8, 16});
#include "experts_2.inc"
  EXPECT_EQ(mixed.output.shape(), x.shape());
}

TEST(Adapters, GoToPeftAndBack) {
#include "adapters_1.inc"
  EXPECT_EQ(readAdapter("smollm2-adapter", model).adapters, adapters.adapters);
}

TEST(FineTuning, Lora) {
#include "fine-tuning_1.inc"
  EXPECT_EQ(readPretrained("smollm2-tuned").settings, model.settings);
}

TEST(Functions, APolicy) {
  Graph g;
  const auto policy = [](Scope s, Tensor x) { return nn::linear(s / "policy", x, 3); };
  const auto lossOf = [](Tensor scores) { return mean(square(scores)); };
  const std::vector<float> seen(8, 1);
#include "functions_1.inc"
  EXPECT_EQ(scores.size(), 3);
}

TEST(Functions, ARing) {
  Graph g;
  const Scope s = g.root();
#include "functions_2.inc"
  Trainer trainer(compile(g));
  for (const float x : {1.0F, 2.0F})
    trainer.call("push", {{"row", std::vector(8, x)}});
  EXPECT_EQ(trainer.get("ring").at(8), 2);
}

TEST(Functions, Shapes) {
  Graph g;
  const auto lossAt = [&](Scope s, int64_t time) {
    return mean(square(nn::linear(s / "layer", g.input("x", f32, {time, 1}), 2)));
  };
  const std::vector<float> numbers(128, 1);
  const Batch longBatch = {{"x", numbers}};
  const Batch shortBatch = {{"x", std::span(numbers).first(32)}};
#include "functions_3.inc"
  EXPECT_EQ(trainer.stepsRun(), 2);
}

TEST(Chats, FromCpp) {
#include "chats_1.inc"
  EXPECT_EQ(encoded.learnt.size(), 1);
  EXPECT_EQ(model.chat().messages.back().content, reply.text);
}

TEST(Generation, FromCpp) {
  Graph g;
#include "generation_1.inc"
  EXPECT_EQ(texts.size(), 2);
}

TEST(Memory, NestedRegions) {
  Graph g;
  const Scope s = g.root();
  Tensor x = g.input("x", f32, {2, 8, 16});
  const auto attend = [](Scope at, Tensor h) { return nn::selfAttention(at, h, {.heads = 2}); };
  const auto feedForward = [](Scope at, Tensor h) { return nn::mlp(at, h, 32); };
#include "memory_1.inc"
  g.minimize(mean(square(x)), AdamW{});
  expectToLearn(g);
}

TEST(GradientsAndLoops, Grad) {
  Graph g;
#include "gradients-and-loops_1.inc"
  expectToLearn(g);
}

TEST(GradientsAndLoops, Scan) {
  Graph g;
#include "gradients-and-loops_2.inc"
  EXPECT_EQ(last.shape(), (Shape{16, 256}));
  EXPECT_EQ(all.shape(), (Shape{1000, 16, 256}));
}

TEST(Optimizers, AveragedWeights) {
  Graph g;
  const Tensor hidden = tanh(nn::linear(g.root() / "hidden", g.input("x", f32, {1, 2}), 8));
  const Tensor loss = mean(square(nn::linear(g.root() / "head", hidden, 4)));
  const std::vector<float> x = {1, 2};
  const Batch batch = {{"x", x}};
  float averagedLoss = 0;
#include "optimizers_1.inc"
  EXPECT_GT(averagedLoss, trainer.evaluate(batch).loss);
}

TEST(Optimizers, ALossOverTwoHeads) {
  Graph g;
  const Scope s = g.root();
  const Tensor hidden = g.input("hidden", f32, {8, 1024, 16});
  const Tensor teacherHidden = g.input("teacher", f32, {8, 1024, 32});
  const Tensor labels = g.input("labels", i32, {8, 1024});
#include "optimizers_2.inc"
  EXPECT_LT(compile(g).plan().activationBytes, elementCount(logits.shape()) * sizeof(float) / 2);
}

TEST(Pytorch, AModuleIsImported) {
#include "pytorch_1.inc"
  const TensorData data(fs::path("data.safetensors"), trainer.program());
  BatchBuffer buffer;
  data.read(0, buffer);
  const float before = trainer.step(buffer.batch()).loss;
  for (int i = 0; i < 20; ++i)
    trainer.step(buffer.batch());
  EXPECT_LT(trainer.step(buffer.batch()).loss, before);
}

TEST(Profiling, Steps) {
  Training t;
  Trainer& trainer = t.trainer;
  const std::vector batches(3, t.buffer.batch());
#include "profiling_1.inc"
  EXPECT_GT(fs::file_size("trace.json"), 0);
}

TEST(Scaling, Zero) {
  const Graph g = languageModel();
#include "scaling_1.inc"
  EXPECT_EQ(trainer.stepsRun(), 1000);
}

#include "tensor-parallelism_1.inc"

TEST(TensorParallelism, Hints) {
  Graph g;
  g.minimize(mean(square(gatedMlp(g.root(), g.input("x", f32, {2, 8, 16}), 32) - 1)), AdamW{});
  expectToLearn(g);
  EXPECT_LT(compile(g, {.sharding = {.ranks = 2, .tensorParallel = 2}}).plan().stateBytes,
            compile(g).plan().stateBytes);
}

TEST(Vision, ASmallNet) {
  Graph g;
#include "vision_1.inc"
  EXPECT_EQ(x.shape(), (Shape{64, 14, 14, 32}));
  g.minimize(crossEntropy(logits, g.input("labels", i32, {64})), AdamW{});
  expectToLearn(g);
}

TEST(Zoo, ByName) {
#include "zoo_1.inc"
  EXPECT_EQ(trainer.stepsRun(), 20);
}

TEST(Zoo, ACheckpointThatTheToolsKnow) {
#include "zoo_2.inc"
  EXPECT_EQ(readPretrained("llama-folder").settings.at("layers"), "2");
}

} // namespace
} // namespace ingot::test
