// GPT-2: learned positions, pre-LayerNorm blocks with a GELU MLP, and a tied head.
#pragma once

#include <ingot/models/settings.h>
#include <ingot/nn.h>
#include <ingot/scope.h>

namespace ingot::models {

struct GptConfig {
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t width = 0;
  int64_t vocab = 0;
  int64_t seq = 0;
  int64_t batch = 1;
  double dropout = 0;
  std::optional<double> dropoutEmbedding = {};
  std::optional<double> dropoutAttention = {};
  int64_t hidden = 0;
  nn::Activation activation = nn::Activation::gelu;
  double epsilon = 1e-5;
  bool tiedHead = true;
  bool scaleBySize = true;
  bool scaleByLayer = false;
  double initStd = 0.02;

  Settings table() {
    return {
        {"layers", repeats(&layers), "transformer blocks", "n_layer", "12"},
        {"heads", Size{&heads}, "attention heads", "n_head", "12"},
        {"width", Size{&width}, "the residual stream's size", "n_embd", "768"},
        {"vocab", Size{&vocab}, "tokens in the vocabulary", "vocab_size", "50257"},
        {"seq", Size{&seq}, "learned positions: the longest sequence", "n_positions", "1024"},
        {"batch", Size{&batch}, "samples in a micro-batch"},
        {"dropout", Probability{&dropout}, "on the residual branches, and the next two",
         "resid_pdrop", "0.1"},
        {"dropout_embedding", OwnDropout{&dropoutEmbedding}, "on the embeddings", "embd_pdrop",
         "0.1"},
        {"dropout_attention", OwnDropout{&dropoutAttention}, "on attention's weights", "attn_pdrop",
         "0.1"},
        {"hidden", Size{&hidden, 0}, "the MLP's units; 0: four times the width", "n_inner"},
        {"activation", Choice(&activation, {"gelu", "gelu_erf", "relu", "silu"}),
         "the MLP's activation"},
        {"epsilon", Positive{&epsilon}, "the norms' epsilon", "layer_norm_epsilon"},
        {"tied_head", Switch{&tiedHead}, "ties the head to the embedding", "tie_word_embeddings"},
        {"scale_by_size", Switch{&scaleBySize}, "divides scores by sqrt(head size)",
         "scale_attn_weights"},
        {"scale_by_layer", Switch{&scaleByLayer}, "divides scores by the layer's number, from 1",
         "scale_attn_by_inverse_layer_idx"},
        {"init_std", Positive{&initStd}, "standard deviation of new weights", "initializer_range"}};
  }
  /// Sets a field from text: `set("layers", "6")`.
  void set(std::string_view key, std::string_view value) { assign(table(), key, value); }
  /// Every key of `set`, with its value.
  Metadata settings() const { return textsOf(GptConfig(*this).table()); }

  int64_t hiddenUnits() const { return hidden > 0 ? hidden : 4 * width; }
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
