// GPT-2: learned positions, pre-LayerNorm blocks with a GELU MLP, and a head tied to the tokens.
#pragma once

#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>
#include <string_view>

namespace ingot::models {

struct GptConfig {
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t width = 0;
  int64_t vocab = 0;
  /// The longest sequence: the number of learned positions.
  int64_t seq = 0;
  /// The sequences in a micro-batch that a preset suggests. The model follows its input.
  int64_t batch = 1;
  /// On the embeddings, the attention probabilities and both residual branches.
  double dropout = 0;

  /// Sets the field of that name from text: `set("layers", "6")`.
  void set(std::string_view key, std::string_view value);
};

/// "gpt-tiny", "gpt-baby", "gpt2" or "layer-126m".
GptConfig gptPreset(std::string_view name);

/// i32 `ids` [batch, time] -> logits [batch, time, vocab], for a time of at most `config.seq`.
/// Paths: tokens/weight, positions/weight, block/<i>/{norm1,attn,norm2,mlp} and norm.
Tensor gpt(const Scope& scope, const Tensor& ids, const GptConfig& config,
           Here here = Here::current());
/// For packed rows. `documents` numbers the document of each id: attention stays within one, and
/// positions start again at each. No tensor means one document a row.
Tensor gpt(const Scope& scope, const Tensor& ids, const Tensor& documents, const GptConfig& config,
           Here here = Here::current());

} // namespace ingot::models
