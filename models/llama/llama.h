// Llama and its kin: RMSNorm, grouped-query attention with rotary positions, and SwiGLU, which may
// be a mixture of experts.
#pragma once

#include <ingot/program.h>
#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace ingot::models {

/// Which rotary frequencies are divided by `LlamaConfig::ropeFactor`: none, all, or the slow ones.
enum class RopeScaling : uint8_t { none, linear, llama3, yarn };

struct LlamaConfig {
  int64_t layers = 0;
  int64_t heads = 0;
  /// 0: as many as `heads`.
  int64_t kvHeads = 0;
  int64_t width = 0;
  /// SwiGLU's hidden units.
  int64_t hidden = 0;
  int64_t vocab = 0;
  /// The length and the number of sequences that a preset suggests. The model follows its input.
  int64_t seq = 1;
  int64_t batch = 1;
  /// On the attention probabilities and both residual branches.
  double dropout = 0;
  double ropeBase = 10000;
  double epsilon = 1e-5;
  /// The head shares the tokens' table.
  bool tiedHead = false;
  /// Biases on the queries, keys and values, as in Qwen2.
  bool qkvBias = false;
  /// Above 0, each SwiGLU is a mixture of so many. The other two are those of `nn::MoeOptions`.
  int64_t experts = 0;
  int64_t topK = 2;
  double capacityFactor = 1.25;
  /// In place of `dropout` on the attention probabilities. `set("dropout", ...)` resets it.
  std::optional<double> dropoutAttention = {};
  /// 0: `width / heads`.
  int64_t headSize = 0;
  /// Biases on the attention's output, and on SwiGLU's three layers.
  bool outBias = false;
  bool mlpBias = false;
  /// A token whose vector gets no gradient from being looked up, or -1.
  int64_t padToken = -1;
  RopeScaling ropeScaling = RopeScaling::none;
  double ropeFactor = 1;
  /// For `llama3` and `yarn`. A pair is scaled in full if it makes at most `ropeSlowTurns` in
  /// `ropeOriginalSeq` positions, and not at all from `ropeFastTurns` on.
  int64_t ropeOriginalSeq = 8192;
  double ropeSlowTurns = 1;
  double ropeFastTurns = 4;
  double initStd = 0.02;

  /// Sets a field from text, by its name in snake case: `set("kv_heads", "2")`.
  void set(std::string_view key, std::string_view value);
  /// Every key of `set`, with its value.
  Metadata settings() const;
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
