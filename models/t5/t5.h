// T5 (Raffel et al., 2020): an encoder and a decoder with RMSNorm, no biases, and positions that
// show only in a learned bias on attention's scores.
#pragma once

#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>

namespace ingot::models {

/// The defaults are the preset "t5-tiny".
struct T5Config {
  /// Of the encoder, and as many of the decoder.
  int64_t layers = 2;
  int64_t heads = 4;
  int64_t width = 128;
  int64_t vocab = 1000;
  /// The lengths of the source and of the target.
  int64_t seq = 64;
  int64_t targetSeq = 32;
  int64_t batch = 8;
  double dropout = 0.1;
};

/// i32 `source` [batch, time] with a boolean `mask` that is false for padding, and the decoder's
/// i32 `ids` [batch, target time] -> logits [batch, target time, vocab].
/// Paths: tokens and {encoder,decoder}/{positions,<i>/{attn,cross,mlp},norm}.
Tensor t5(const Scope& scope, const Tensor& source, const Tensor& mask, const Tensor& ids,
          const T5Config& config, Here here = Here::current());

} // namespace ingot::models
