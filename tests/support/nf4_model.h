// A small Llama with adapters, whose frozen weights can be held in NF4 and split among two ranks.
#pragma once

#include "tests/support/probe.h"

#include <ingot/lora.h>
#include <ingot/models/llama.h>

namespace ingot::test {

inline constexpr int64_t kNf4Vocabulary = 64;

/// No adapter is on the keys. A `hidden` that 64 does not divide gives blocks that run across rows.
inline Graph adaptedLlama(int64_t hidden = 128, int experts = 0, bool dropless = false) {
  models::LlamaConfig config;
  config.layers = 1;
  config.heads = 4;
  config.kvHeads = 2;
  config.width = 128;
  config.hidden = hidden;
  config.vocab = kNf4Vocabulary;
  config.experts = experts;
  config.dropless = dropless;
  Graph g;
  const Tensor ids = g.input("ids", i32, {1, 8});
  const Tensor logits = lora({.rank = 2, .targets = {"q", "v", "out", "up", "down"}},
                             [&] { return models::llama(g.root(), ids, config).logits; });
  freezeAllButAdapters(g);
  g.minimize(crossEntropy(logits, g.input("labels", i32, {1, 8})), AdamW{.rate = 0.01});
  return g;
}

/// The losses of two more steps of two micro-batches, and then all weights.
inline Values traceOfAdapters(Trainer& trainer) {
  Values trace;
  train(trainer, RandomTokens(trainer.program(), kNf4Vocabulary),
        {.steps = trainer.stepsRun() + 2,
         .microBatches = 2,
         .onStep = [&](const StepReport& report) { trace.push_back(report.loss); }});
  const Values weights = allWeights(trainer);
  trace.insert(trace.end(), weights.begin(), weights.end());
  return trace;
}

} // namespace ingot::test
