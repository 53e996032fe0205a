// BERT (Devlin et al., 2019) with its two pretraining heads, and ALBERT (Lan et al., 2020), which
// narrows the embeddings and runs one layer throughout.
#pragma once

#include <ingot/models/settings.h>
#include <ingot/scope.h>

namespace ingot::models {

/// The defaults are the preset "bert-tiny".
struct BertConfig {
  int64_t layers = 2;
  int64_t heads = 2;
  int64_t width = 128;
  int64_t embedding = 0;
  int64_t vocab = 1000;
  int64_t positions = 512;
  int64_t seq = 64;
  int64_t batch = 8;
  double dropout = 0.1;
  bool exactGelu = true;
  bool sharedLayers = false;

  Settings table() {
    return {{"layers", repeats(&layers), "transformer blocks"},
            {"heads", Size{&heads}, "attention heads"},
            {"width", Size{&width}, "the residual stream's size"},
            {"embedding", Size{&embedding, 0},
             "the embeddings' size, which `project` widens; 0: width"},
            {"vocab", Size{&vocab}, "tokens in the vocabulary"},
            {"positions", Size{&positions}, "the longest sequence"},
            {"seq", Size{&seq}, "tokens in a sequence"},
            {"batch", Size{&batch}, "samples in a micro-batch"},
            {"dropout", Probability{&dropout}, "the dropout probability"},
            {"exact_gelu", Switch{&exactGelu}, "the exact GELU, not tanh's approximation"},
            {"shared_layers", Switch{&sharedLayers}, "all blocks use those of block/shared"}};
  }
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
