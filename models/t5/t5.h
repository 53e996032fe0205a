// T5 (Raffel et al., 2020): an encoder and a decoder with RMSNorm, no biases, and positions that
// show only in a learned bias on attention's scores.
#pragma once

#include <ingot/models/settings.h>
#include <ingot/scope.h>

namespace ingot::models {

/// The defaults are the preset "t5-tiny".
struct T5Config {
  int64_t layers = 2;
  int64_t heads = 4;
  int64_t width = 128;
  int64_t vocab = 1000;
  int64_t seq = 64;
  int64_t targetSeq = 32;
  int64_t batch = 8;
  double dropout = 0.1;

  Settings table() {
    return {{"layers", repeats(&layers), "blocks of the encoder, and as many of the decoder"},
            {"heads", Size{&heads}, "attention heads"},
            {"width", Size{&width}, "the residual stream's size"},
            {"vocab", Size{&vocab}, "tokens in the vocabulary"},
            {"seq", Size{&seq}, "tokens of the source"},
            {"target_seq", Size{&targetSeq}, "tokens of the target"},
            {"batch", Size{&batch}, "samples in a micro-batch"},
            {"dropout", Probability{&dropout}, "the dropout probability"}};
  }
};

/// i32 `source` [batch, time] with a boolean `mask` that is false for padding, and the decoder's
/// i32 `ids` [batch, target time] -> logits [batch, target time, vocab].
/// Paths: tokens and {encoder,decoder}/{positions,<i>/{attn,cross,mlp},norm}.
Tensor t5(const Scope& scope, const Tensor& source, const Tensor& mask, const Tensor& ids,
          const T5Config& config, Here here = Here::current());

} // namespace ingot::models
