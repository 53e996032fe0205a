// InternLM: a stack of `nn::internLmLayer` between an embedding and a head of its own.
#pragma once

#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>

namespace ingot::models {

/// The defaults are the preset "internlm-tiny".
struct InternLmConfig {
  int64_t layers = 4;
  int64_t heads = 4;
  int64_t width = 128;
  int64_t vocab = 256;
  int64_t seq = 64;
  int64_t batch = 12;
  /// These are those of `nn::InternLmOptions`.
  double mlpRatio = 8.0 / 3;
  double epsilon = 1e-5;
  double dropout = 0;
  bool recomputeNorms = false;
  /// Makes every norm an fp32 region.
  bool fp32Norms = true;
};

/// i32 `ids` [batch, time] -> logits [batch, time, vocab]. `documents` are as in `llama`.
/// Paths: tokens, block/<i>, norm and head.
Tensor internLm(const Scope& scope, const Tensor& ids, const Tensor& documents,
                const InternLmConfig& config, Here here = Here::current());

} // namespace ingot::models
