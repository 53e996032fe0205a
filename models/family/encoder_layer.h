// The layer that BERT, ViT and wav2vec 2.0 share.
#pragma once

#include <ingot/nn.h>

namespace ingot::models {

inline constexpr double kEncoderInitStd = 0.02;

struct EncoderLayer {
  int64_t heads = 1;
  double epsilon = 1e-5;
  /// On each branch's output, and on attention's probabilities.
  double dropout = 0;
  double attentionDropout = 0;
  /// A norm starts each branch, instead of following its skip connection.
  bool normFirst = false;
  nn::Activation activation = nn::Activation::geluErf;
  /// As in `attention`.
  Tensor mask = {};

  /// [batch, time, width] -> the same, through `attn` with `norm1`, and then `mlp`, of four times
  /// the width, with `norm2`.
  Tensor operator()(const Scope& scope, const Tensor& x) const;
};

} // namespace ingot::models
