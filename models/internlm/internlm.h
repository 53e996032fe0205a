// InternLM: a stack of `nn::internLmLayer` between an embedding and a head of its own.
#pragma once

#include <ingot/models/settings.h>
#include <ingot/scope.h>

namespace ingot::models {

/// The defaults are the preset "internlm-tiny".
struct InternLmConfig {
  int64_t layers = 4;
  int64_t heads = 4;
  int64_t width = 128;
  int64_t vocab = 256;
  int64_t seq = 64;
  int64_t batch = 12;
  double mlpRatio = 8.0 / 3;
  double epsilon = 1e-5;
  double dropout = 0;
  bool recomputeNorms = false;
  bool fp32Norms = true;

  Settings table() {
    return {{"layers", repeats(&layers), "transformer blocks"},
            {"heads", Size{&heads}, "attention heads"},
            {"width", Size{&width}, "the residual stream's size"},
            {"vocab", Size{&vocab}, "tokens in the vocabulary"},
            {"seq", Size{&seq}, "tokens in a sequence"},
            {"batch", Size{&batch}, "samples in a micro-batch"},
            {"mlp_ratio", Positive{&mlpRatio}, "SwiGLU's hidden units over the width"},
            {"epsilon", Positive{&epsilon}, "the norms' epsilon"},
            {"dropout", Probability{&dropout}, "the dropout probability"},
            {"recompute_norms", Switch{&recomputeNorms}, "gradient checkpointing of the norms"},
            {"fp32_norms", Switch{&fp32Norms}, "makes every norm an fp32 region"}};
  }
};

/// i32 `ids` [batch, time] -> logits [batch, time, vocab]. `documents` are as in `llama`.
/// Paths: tokens, block/<i>, norm and head.
Tensor internLm(const Scope& scope, const Tensor& ids, const Tensor& documents,
                const InternLmConfig& config, Here here = Here::current());

} // namespace ingot::models
