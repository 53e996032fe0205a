// Mistral: Llama's decoder without biases, in which attention sees a sliding window of tokens.
#pragma once

#include <ingot/models/llama.h>

namespace ingot::models {

struct MistralConfig {
  LlamaConfig decoder = {};
  int64_t slidingWindow = 0;

  Settings table() {
    return variantOf(decoder.table(),
                     {"qkv_bias", "out_bias", "mlp_bias", "experts", "top_k", "capacity_factor"},
                     {{"sliding_window", Size{&slidingWindow, 0},
                       "tokens that a token sees, itself included; 0: all", "sliding_window"}});
  }
  void set(std::string_view key, std::string_view value) { assign(table(), key, value); }
};

/// i32 `ids` [batch, time] -> logits [batch, time, vocab]. `documents` and paths are as in `llama`.
Tensor mistral(const Scope& scope, const Tensor& ids, const Tensor& documents,
               const MistralConfig& config, Here here = Here::current());

} // namespace ingot::models
