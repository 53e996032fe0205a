// A transformer layer in the manner of Megatron and Transformer Engine, and its fused halves. Its
// plain linear layer is `nn::linear`.
#pragma once

#include <ingot/nn.h>

#include <cstdint>
#include <optional>

namespace ingot::nn {

inline constexpr double kTransformerInitStd = 0.023;

/// A layer's result, and the norm of its input, for a skip connection that starts there.
struct Normed {
  Tensor output;
  Tensor norm;
};

struct LayerNormLinearOptions {
  LayerNormOptions norm = {};
  /// Of the linear layer.
  bool bias = true;
  double initStd = kTransformerInitStd;
  std::optional<TensorSplit> split = {};
};

/// `linear`(`norm`(x)): [..., inputs] -> [..., outputs].
Normed layerNormLinear(const Scope& scope, const Tensor& x, int64_t outputs,
                       const LayerNormLinearOptions& options = {}, Here here = Here::current());

struct LayerNormMlpOptions {
  LayerNormOptions norm = {};
  /// Of the linear layers.
  bool bias = true;
  double initStd = kTransformerInitStd;
  /// For `down`. Default: `initStd`.
  std::optional<double> outInitStd = {};
};

/// `down`(gelu(`up`(`norm`(x)))), through `hidden` units and back to the width of x.
Normed layerNormMlp(const Scope& scope, const Tensor& x, int64_t hidden,
                    const LayerNormMlpOptions& options = {}, Here here = Here::current());

/// How attention's projections are stored. Cross-attention has `q`, and `kv` in place of `qkv`.
enum class QkvLayout : uint8_t {
  /// `qkv` gives all queries, then all keys, then all values.
  fused,
  /// `qkv` gives the first head's query, key and value, then the next head's.
  interleaved,
  /// Three linear layers: `q`, `k` and `v`.
  split,
};

struct TransformerOptions {
  int64_t heads = 1;
  /// Default: the width over `heads`.
  std::optional<int64_t> headSize = {};
  /// The MLP's units. Default: four times the width.
  std::optional<int64_t> hidden = {};
  /// The depth of the whole model: `out` and `down` start at initStd / sqrt(2 layers).
  int64_t layers = 1;
  double initStd = kTransformerInitStd;
  LayerNormOptions norm = {};
  /// Of the linear layers.
  bool bias = true;
  QkvLayout qkv = QkvLayout::fused;

  /// `causal` and `mask` are as in `attention`, and both apply. An encoder turns `causal` off.
  bool causal = true;
  Tensor mask = {};
  /// [batch, keys, any width]: adds cross-attention to it, after the self-attention.
  Tensor context = {};
  Tensor contextMask = {};

  /// On each branch's output, and on attention's probabilities.
  double hiddenDropout = 0.1;
  double attentionDropout = 0.1;
  /// Stochastic depth: the chance that a sequence goes without the self-attention, and the same
  /// for the MLP. The other sequences' branches are scaled up.
  double dropPath = 0;

  /// A skip connection starts from its branch's norm instead of that norm's input.
  bool residualAfterNorm = false;
  /// The self-attention has no norm, and the layer ends in `norm`.
  bool outputNorm = false;
};

/// x [batch, time, width] -> the same, through the branches `attn`, `cross` (given a context) and
/// `mlp`. Each starts with a `norm` of its own, and an attention ends in the linear layer `out`.
Tensor transformerLayer(const Scope& scope, const Tensor& x, const TransformerOptions& options = {},
                        Here here = Here::current());

} // namespace ingot::nn
