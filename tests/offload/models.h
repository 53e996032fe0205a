// Models that are just large enough for every kind of offload, and what a run of them shows.
#pragma once

#include "tests/codegen/cuda/programs.h"
#include "tests/support/probe.h"

namespace ingot::test {

inline constexpr Offload kEverything = {true, true, true, true};
inline constexpr int kMicroBatches = 4;

struct TokenModel {
  Graph graph;
  int64_t tokens = 0;
  int64_t vocab = 0;
};

/// Deep, so that its first activations wait long, but with few distinct kernels to compile.
inline TokenModel deepMlp() {
  TokenModel model = {.tokens = 32, .vocab = 16};
  Graph& g = model.graph;
  Tensor x = nn::embedding(g.root() / "tokens", g.input("ids", i32, {32}), 16, 16);
  for (int i = 0; i < 6; ++i) {
    const Scope layer = g.root() / "layer" / i;
    x = nn::dropout(layer / "drop", tanh(nn::linear(layer, x, 16, {.initStd = 0.4})), 0.1);
  }
  g.minimize(crossEntropy(x, g.input("labels", i32, {32})), AdamW{.rate = 0.01, .clip = 0.01});
  return model;
}

/// Its head is tied, and its vocabulary padded.
inline TokenModel smallGpt() {
  constexpr models::GptConfig kConfig = {
      .layers = 2, .heads = 1, .width = 32, .vocab = 51, .seq = 16, .batch = 1, .dropout = 0.1};
  return {gptTraining(kConfig), kConfig.seq, kConfig.vocab};
}

/// This rank's micro-batches of one step.
class StepData {
public:
  StepData(const TokenModel& model, const Trainer& trainer) {
    const int ranks = trainer.program().dataRanks();
    for (int i = trainer.dataRank(); i < kMicroBatches; i += ranks) {
      const auto seed = static_cast<uint32_t>(2 * (trainer.stepsRun() * kMicroBatches + i));
      ids_.push_back(randomIds(model.tokens, model.vocab, seed));
      ids_.push_back(randomIds(model.tokens, model.vocab, seed + 1));
    }
    for (size_t i = 0; i < ids_.size(); i += 2)
      batches.push_back({{"ids", ids_[i]}, {"labels", ids_[i + 1]}});
  }

  std::vector<Batch> batches;

private:
  std::vector<Ids> ids_;
};

inline Trainer startTraining(const Program& program) {
  return Trainer(program, {.seed = 3, .threads = 2});
}

/// Each step's loss and norm, and then all gradients and weights. No step may be skipped.
inline Values traceOf(const TokenModel& model, Trainer& trainer, int steps = 2) {
  Values trace;
  for (int step = 0; step < steps; ++step) {
    const StepResult result = trainer.accumulate(StepData(model, trainer).batches);
    EXPECT_FALSE(result.skipped);
    trace.insert(trace.end(), {result.loss, result.gradNorm});
  }
  for (const TensorInfo& parameter : trainer.program().parameters())
    for (const Values& values : {trainer.gradient(parameter.name), trainer.get(parameter.name)})
      trace.insert(trace.end(), values.begin(), values.end());
  return trace;
}

inline Values traceOf(const TokenModel& model, const Program& program) {
  Trainer trainer = startTraining(program);
  return traceOf(model, trainer);
}

/// The sum of a Linear(2, 2) of "x" [2, 2], by SGD at rate 1, with its gradients on the host.
inline Trainer scaledLinear(CompileOptions options) {
  Graph g;
  g.minimize(sum(nn::linear(g.root(), g.input("x", f32, {2, 2}), 2)), SGD{.rate = 1});
  options.lossScaling = true;
  options.offload.gradients = true;
  Trainer trainer(compile(g, onGpu(options)));
  EXPECT_GT(trainer.program().plan().hostBytes, 0);
  trainer.setHyperparameter("loss_scale", 2);
  trainer.setHyperparameter("scale_interval", 1);
  return trainer;
}

inline void expectScaleToDouble(Trainer& trainer) {
  for (const double scale : {4, 8, 16, 32}) {
    trainer.step({{"x", Values(4, 1)}});
    EXPECT_EQ(trainer.hyperparameter("loss_scale"), scale);
  }
  EXPECT_EQ(trainer.gradient("weight"), Values(4, 2));
  EXPECT_EQ(trainer.get("bias"), Values(2, -8));
}

inline std::unique_ptr<format::ProgramT> unpack(const Program& program) {
  return std::unique_ptr<format::ProgramT>(contentsOf(program).UnPack());
}

inline Program pack(const format::ProgramT& contents) {
  flatbuffers::FlatBufferBuilder builder;
  format::FinishProgramBuffer(builder, format::Program::Pack(builder, &contents));
  return Program({builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize()});
}

} // namespace ingot::test
