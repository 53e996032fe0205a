// Llama and its kin: RMSNorm, grouped-query attention with rotary positions, and SwiGLU, which may
// be a mixture of experts.
#pragma once

#include <ingot/program.h>
#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>
#include <string_view>

namespace ingot::models {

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

  /// Sets a field from text, by its name in snake case: `set("kv_heads", "2")`.
  void set(std::string_view key, std::string_view value);
  /// Every key of `set`, with its value.
  Metadata settings() const;
};

/// "llama-tiny", "llama-8b" or "moe-tiny".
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
