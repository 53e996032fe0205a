// GPT-2: learned positions, pre-LayerNorm blocks with a GELU MLP, and a head tied to the tokens.
#pragma once

#include <ingot/nn.h>
#include <ingot/program.h>
#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>
#include <optional>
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
  /// In place of `dropout` on the first two. `set("dropout", ...)` resets them.
  std::optional<double> dropoutEmbedding = {};
  std::optional<double> dropoutAttention = {};
  /// The MLP's hidden units. 0: four times the width.
  int64_t hidden = 0;
  nn::Activation activation = nn::Activation::gelu;
  double epsilon = 1e-5;
  /// The head shares the tokens' table.
  bool tiedHead = true;
  /// Attention's scores are divided by sqrt(head size), and by the layer's number from 1.
  bool scaleBySize = true;
  bool scaleByLayer = false;
  double initStd = 0.02;

  /// Sets a field from text, by its name in snake case: `set("layers", "6")`.
  void set(std::string_view key, std::string_view value);
  /// Every key of `set`, with its value.
  Metadata settings() const;
};

/// "gpt-tiny", "gpt-baby", "gpt2" or "layer-126m".
GptConfig gptPreset(std::string_view name);

/// i32 `ids` [batch, time] -> logits [batch, time, vocab], for a time of at most `config.seq`.
/// Paths: tokens/weight, positions/weight, block/<i>/{norm1,attn,norm2,mlp}, norm and, unless tied,
/// head.
Tensor gpt(const Scope& scope, const Tensor& ids, const GptConfig& config,
           Here here = Here::current());
/// For packed rows. `documents` numbers the document of each id: attention stays within one, and
/// positions start again at each. No tensor means one document a row.
Tensor gpt(const Scope& scope, const Tensor& ids, const Tensor& documents, const GptConfig& config,
           Here here = Here::current());

} // namespace ingot::models
