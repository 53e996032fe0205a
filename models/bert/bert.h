// BERT (Devlin et al., 2019) with its two pretraining heads, and ALBERT (Lan et al., 2020), which
// narrows the embeddings and runs one layer throughout.
#pragma once

#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>

namespace ingot::models {

/// The defaults are the preset "bert-tiny".
struct BertConfig {
  int64_t layers = 2;
  int64_t heads = 2;
  int64_t width = 128;
  /// The width of the embeddings, which the linear layer `project` then widens. 0: `width`.
  int64_t embedding = 0;
  int64_t vocab = 1000;
  /// The longest sequence.
  int64_t positions = 512;
  int64_t seq = 64;
  int64_t batch = 8;
  double dropout = 0.1;
  /// The exact GELU, or else the one through tanh.
  bool exactGelu = true;
  /// All layers have the parameters below `block/shared`.
  bool sharedLayers = false;
};

struct BertResult {
  /// For the masked tokens: [batch, time, vocab].
  Tensor logits;
  /// For whether the second segment follows the first: [batch, 2].
  Tensor pairLogits;
  /// The last layer's [batch, time, width].
  Tensor hidden;
};

/// i32 `ids` and `segments` (0 or 1), and a boolean `mask` that is false for padding, are all
/// [batch, time]. Paths: tokens, positions, segments, norm, block/<i>, head, pooler and pair.
BertResult bert(const Scope& scope, const Tensor& ids, const Tensor& segments, const Tensor& mask,
                const BertConfig& config, Here here = Here::current());

} // namespace ingot::models
