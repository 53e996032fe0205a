// Llama and its kin: RMSNorm, grouped-query attention with rotary positions, and SwiGLU, which may
// be a mixture of experts. Qwen, Mistral, Gemma and Phi-3 are settings of this one decoder.
#pragma once

#include <ingot/models/settings.h>
#include <ingot/nn.h>

namespace ingot::models {

/// How rotary frequencies are lowered for a longer context. `linear` divides all by
/// `LlamaConfig::ropeFactor`, and the next two the low ones. The last two go by a sequence's
/// length.
enum class RopeScaling : uint8_t { none, linear, llama3, yarn, dynamic, longRope };

/// Whether the probabilities of a token's experts are scaled to add up to 1. `several`: if it has
/// more than one, since the gate would otherwise get no gradient.
enum class Renormalize : uint8_t { several, always, never };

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

  double ropeShare = 1;
  double ropeGain = 0;
  bool ropeTruncate = true;
  std::vector<double> ropeShortFactors = {};
  std::vector<double> ropeLongFactors = {};

  int64_t slidingWindow = 0;
  std::string windowLayers = "1";
  double windowRopeBase = 0;
  double windowRopeFactor = 1;

  nn::Activation activation = nn::Activation::silu;
  bool fusedProjections = false;
  bool qkNorm = false;
  bool branchNorms = false;
  bool zeroCenteredGain = false;
  bool scaledEmbedding = false;
  bool fp32Residuals = false;
  int64_t scoreScalar = 0;
  double attentionSoftcap = 0;
  double logitSoftcap = 0;

  bool dropless = false;
  int64_t expertHidden = 0;
  std::string expertLayers = "1";
  Renormalize renormalize = Renormalize::several;
  double balanceWeight = 0.01;
  bool pooledBalance = false;
  double routerJitter = 0;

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
        {"dropout", Probability{&dropout}, "on the residual branches and attention"},
        {"rope_base", Positive{&ropeBase}, "the base of the rotary frequencies"},
        {"epsilon", Positive{&epsilon}, "the norms' epsilon", "rms_norm_eps", "1e-6"},
        {"tied_head", Switch{&tiedHead}, "ties the head to the embedding", "tie_word_embeddings"},
        {"qkv_bias", Switch{&qkvBias}, "biases on queries, keys and values"},
        {"experts", Size{&experts, 0}, "above 0, each SwiGLU is a mixture of so many"},
        {"top_k", Size{&topK}, "experts that each token goes to"},
        {"capacity_factor", Positive{&capacityFactor}, "an expert's room over its even share"},
        {"dropout_attention", OwnDropout{&dropoutAttention}, "on attention's weights",
         "attention_dropout", "0"},
        {"head_size", Size{&headSize, 0}, "a head's size; 0: width / heads", "head_dim"},
        {"out_bias", Switch{&outBias}, "a bias on attention's output"},
        {"mlp_bias", Switch{&mlpBias}, "biases on SwiGLU's layers"},
        {"pad_token", Size{&padToken, -1}, "gets no gradient from the embedding; -1: none"},
        {"rope_scaling",
         Choice(&ropeScaling, {"none", "linear", "llama3", "yarn", "dynamic", "longrope"}),
         "how frequencies are lowered for a longer context"},
        {"rope_factor", Positive{&ropeFactor}, "how much longer the scaled context is"},
        {"rope_original_seq", Size{&ropeOriginalSeq}, "the context before scaling"},
        {"rope_slow_turns", Positive{&ropeSlowTurns},
         "turns in that context up to which a frequency is fully scaled"},
        {"rope_fast_turns", Positive{&ropeFastTurns},
         "turns in that context from which a frequency is not scaled"},
        {"init_std", Positive{&initStd}, "standard deviation of new weights", "initializer_range"},
        {"rope_share", Positive{&ropeShare}, "the share of a head's elements that turn"},
        {"rope_gain", NotNegative{&ropeGain}, "multiplies those elements; 0: the scaling's own"},
        {"rope_truncate", Switch{&ropeTruncate}, "YaRN's ramp starts and ends at whole pairs"},
        {"rope_short_factors", Factors{&ropeShortFactors},
         "longrope's divisor of each frequency, up to rope_original_seq tokens"},
        {"rope_long_factors", Factors{&ropeLongFactors}, "the same for longer sequences"},
        {"sliding_window", Size{&slidingWindow, 0},
         "tokens that a token sees, itself included; 0: all"},
        {"window_layers", LayerPattern{&windowLayers}, "the layers that have the window"},
        {"window_rope_base", NotNegative{&windowRopeBase},
         "their rope_base, without rope_scaling; 0: as the other layers"},
        {"window_rope_factor", Positive{&windowRopeFactor}, "divides the frequencies of that base"},
        {"activation", Choice(&activation, {"gelu", "gelu_erf", "relu", "silu"}),
         "of the MLP's gate"},
        {"fused_projections", Switch{&fusedProjections},
         "gate and up are one layer, as queries, keys and values are"},
        {"qk_norm", Switch{&qkNorm}, "an RMSNorm of each head's query and key"},
        {"branch_norms", Switch{&branchNorms}, "an RMSNorm at the end of each branch too"},
        {"zero_centered_gain", Switch{&zeroCenteredGain}, "norms multiply by 1 + gain"},
        {"scaled_embedding", Switch{&scaledEmbedding}, "multiplies the embedding by sqrt(width)"},
        {"fp32_residuals", Switch{&fp32Residuals}, "never rounds the residual stream to 16 bits"},
        {"score_scalar", Size{&scoreScalar, 0},
         "its square root divides the scores; 0: the head's size"},
        {"attention_softcap", NotNegative{&attentionSoftcap},
         "a score s becomes cap tanh(s / cap); 0: no cap"},
        {"logit_softcap", NotNegative{&logitSoftcap}, "the same for the logits"},
        {"dropless", Switch{&dropless}, "experts take all their tokens, whatever capacity_factor"},
        {"expert_hidden", Size{&expertHidden, 0}, "an expert's units; 0: hidden"},
        {"expert_layers", LayerPattern{&expertLayers}, "the layers that have experts"},
        {"renormalize", Choice(&renormalize, {"several", "always", "never"}),
         "whether a token's experts have weights that add up to 1"},
        {"balance_weight", NotNegative{&balanceWeight}, "multiplies the balancing loss"},
        {"pooled_balance", Switch{&pooledBalance},
         "one balancing loss over all layers' tokens, as in transformers"},
        {"router_jitter", Probability{&routerJitter},
         "training multiplies a mixture's input by 1 plus or minus up to this"}};
  }
  /// Sets a field from text: `set("layers", "6")`.
  void set(std::string_view key, std::string_view value) { assign(table(), key, value); }
  /// Every key of `set`, with its value.
  Metadata settings() const { return textsOf(LlamaConfig(*this).table()); }

  int64_t keyValueHeads() const { return kvHeads > 0 ? kvHeads : heads; }
  int64_t sizeOfHead() const { return headSize > 0 ? headSize : width / heads; }
  int64_t unitsOfExpert() const { return expertHidden > 0 ? expertHidden : hidden; }
  bool hasWindow(int64_t layer) const {
    return slidingWindow > 0 && LayerPattern::has(windowLayers, layer);
  }
  bool hasExperts(int64_t layer) const {
    return experts > 0 && LayerPattern::has(expertLayers, layer);
  }
  bool renormalizes() const {
    return renormalize == Renormalize::several ? topK > 1 : renormalize == Renormalize::always;
  }
};

/// A preset of Llama or its kin, such as "llama-tiny", "moe-tiny" or "gemma3-1b".
LlamaConfig llamaPreset(std::string_view name);

struct LlamaResult {
  Tensor logits;
  /// Of all mixtures, to add to the loss; no tensor without experts.
  Tensor balancingLoss;
};

/// i32 `ids` [batch, time] -> logits [batch, time, vocab].
/// Paths: tokens/weight, block/<i>/{norm1,attn,norm2,mlp or moe}, norm and, unless tied, head.
/// `branchNorms` adds block/<i>/{attn_norm,mlp_norm}.
LlamaResult llama(const Scope& scope, const Tensor& ids, const LlamaConfig& config,
                  Here here = Here::current());
/// For packed rows. `documents` numbers the document of each id: attention stays within one, and
/// positions start again at each. No tensor means one document a row.
LlamaResult llama(const Scope& scope, const Tensor& ids, const Tensor& documents,
                  const LlamaConfig& config, Here here = Here::current());

} // namespace ingot::models
