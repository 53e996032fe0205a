// Llama and its kin: RMSNorm, grouped-query attention with rotary positions, and SwiGLU, which may
// be a mixture of experts.
#pragma once

#include <ingot/models/settings.h>
#include <ingot/scope.h>

namespace ingot::models {

/// Which rotary frequencies are divided by `LlamaConfig::ropeFactor`: none, all, or the low ones.
enum class RopeScaling : uint8_t { none, linear, llama3, yarn };

struct LlamaConfig {
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t kvHeads = 0;
  int64_t width = 0;
  int64_t hidden = 0;
  int64_t vocab = 0;
  int64_t seq = 1;
  int64_t batch = 1;
  double dropout = 0;
  double ropeBase = 10000;
  double epsilon = 1e-5;
  bool tiedHead = false;
  bool qkvBias = false;
  int64_t experts = 0;
  int64_t topK = 2;
  double capacityFactor = 1.25;
  std::optional<double> dropoutAttention = {};
  int64_t headSize = 0;
  bool outBias = false;
  bool mlpBias = false;
  int64_t padToken = -1;
  RopeScaling ropeScaling = RopeScaling::none;
  double ropeFactor = 1;
  int64_t ropeOriginalSeq = 8192;
  double ropeSlowTurns = 1;
  double ropeFastTurns = 4;
  double initStd = 0.02;

  Settings table() {
    return {
        {"layers", repeats(&layers), "transformer blocks", "num_hidden_layers", "32"},
        {"heads", Size{&heads}, "attention heads", "num_attention_heads", "32"},
        {"kv_heads", Size{&kvHeads, 0}, "heads of keys and values; 0: heads",
         "num_key_value_heads"},
        {"width", Size{&width}, "the residual stream's size", "hidden_size", "4096"},
        {"hidden", Size{&hidden}, "SwiGLU's units", "intermediate_size", "11008"},
        {"vocab", Size{&vocab}, "tokens in the vocabulary", "vocab_size", "32000"},
        {"seq", Size{&seq}, "tokens in a sequence; the model follows its input"},
        {"batch", Size{&batch}, "samples in a micro-batch"},
        {"dropout", Probability{&dropout}, "on the residual branches and attention",
         "ingot_residual_dropout"},
        {"rope_base", Positive{&ropeBase}, "the base of the rotary frequencies", "rope_theta"},
        {"epsilon", Positive{&epsilon}, "the norms' epsilon", "rms_norm_eps", "1e-6"},
        {"tied_head", Switch{&tiedHead}, "ties the head to the embedding", "tie_word_embeddings"},
        {"qkv_bias", Switch{&qkvBias}, "biases on queries, keys and values", "attention_bias"},
        {"experts", Size{&experts, 0}, "above 0, each SwiGLU is a mixture of so many"},
        {"top_k", Size{&topK}, "experts that each token goes to"},
        {"capacity_factor", Positive{&capacityFactor}, "an expert's room over its even share"},
        {"dropout_attention", OwnDropout{&dropoutAttention}, "on attention's weights",
         "attention_dropout", "0"},
        {"head_size", Size{&headSize, 0}, "a head's size; 0: width / heads", "head_dim"},
        {"out_bias", Switch{&outBias}, "a bias on attention's output", "attention_bias"},
        {"mlp_bias", Switch{&mlpBias}, "biases on SwiGLU's layers", "mlp_bias"},
        {"pad_token", Size{&padToken, -1}, "gets no gradient from the embedding; -1: none"},
        {"rope_scaling", Choice(&ropeScaling, {"none", "linear", "llama3", "yarn"}),
         "which frequencies are divided by rope_factor"},
        {"rope_factor", Positive{&ropeFactor}, "how much longer the scaled context is"},
        {"rope_original_seq", Size{&ropeOriginalSeq}, "the context before scaling"},
        {"rope_slow_turns", Positive{&ropeSlowTurns},
         "turns in that context up to which a frequency is fully scaled"},
        {"rope_fast_turns", Positive{&ropeFastTurns},
         "turns in that context from which a frequency is not scaled"},
        {"init_std", Positive{&initStd}, "standard deviation of new weights", "initializer_range"}};
  }
  /// Sets a field from text: `set("layers", "6")`.
  void set(std::string_view key, std::string_view value) { assign(table(), key, value); }
  /// Every key of `set`, with its value.
  Metadata settings() const { return textsOf(LlamaConfig(*this).table()); }

  int64_t keyValueHeads() const { return kvHeads > 0 ? kvHeads : heads; }
  int64_t sizeOfHead() const { return headSize > 0 ? headSize : width / heads; }
};

/// "llama-tiny", "smollm2-135m", "llama-8b" or "moe-tiny".
LlamaConfig llamaPreset(std::string_view name);

struct LlamaResult {
  Tensor logits;
  /// The sum over all mixtures, to add to the loss; no tensor without experts.
  Tensor balancingLoss;
};

/// i32 `ids` [batch, time] -> logits [batch, time, vocab].
/// Paths: tokens/weight, block/<i>/{norm1,attn,norm2,mlp or moe}, norm and, unless tied, head.
LlamaResult llama(const Scope& scope, const Tensor& ids, const LlamaConfig& config,
                  Here here = Here::current());
/// For packed rows. `documents` numbers the document of each id: attention stays within one, and
/// positions start again at each. No tensor means one document a row.
LlamaResult llama(const Scope& scope, const Tensor& ids, const Tensor& documents,
                  const LlamaConfig& config, Here here = Here::current());

} // namespace ingot::models
