// Layers. Each is a function that declares its parameters below the scope it is given.
//
// An `initStd` is the standard deviation of a weight's Gaussian initial values; a linear layer
// without one takes 1 / sqrt(inputs). Biases start at 0 and gains at 1.
//
// Attention, the MLPs and the embedding carry hints for tensor parallelism, which split their
// heads, hidden units and rows.
#pragma once

#include <ingot/parallel.h>
#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace ingot::nn {

struct LinearOptions {
  bool bias = true;
  std::optional<double> initStd = {};
  /// For tensor parallelism. Axis 0 of the weight splits the outputs, and the bias with them; axis
  /// 1 splits the inputs.
  std::optional<TensorSplit> split = {};
};

/// [..., inputs] -> [..., outputs]. Parameters: `weight` [outputs, inputs] and `bias` [outputs].
Tensor linear(const Scope& scope, const Tensor& x, int64_t outputs,
              const LinearOptions& options = {}, Here here = Here::current());
/// A linear layer with the caller's weight and bias, to tie or share them.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              Here here = Here::current());

struct EmbeddingOptions {
  double initStd = 0.02;
};

/// i32 [...] -> [..., width]. Parameter: `weight` [rows, width].
Tensor embedding(const Scope& scope, const Tensor& ids, int64_t rows, int64_t width,
                 const EmbeddingOptions& options = {}, Here here = Here::current());

struct LayerNormOptions {
  double epsilon = 1e-5;
  bool bias = true;
  /// Multiplies by 1 + `gain`, which then starts at 0.
  bool zeroCenteredGain = false;
};

/// (x - mean) / sqrt(variance + epsilon) * `gain` + `bias`, over the last axis.
Tensor layerNorm(const Scope& scope, const Tensor& x, const LayerNormOptions& options = {},
                 Here here = Here::current());

/// The same with the caller's `gain` and `bias` [width], either of which may be no tensor.
Tensor layerNorm(const Tensor& x, const Tensor& gain, const Tensor& bias, double epsilon = 1e-5,
                 Here here = Here::current());

struct RmsNormOptions {
  double epsilon = 1e-5;
  /// Multiplies by 1 + `gain`, which then starts at 0.
  bool zeroCenteredGain = false;
};

/// x / sqrt(mean(x^2) + epsilon) * `gain`, over the last axis.
Tensor rmsNorm(const Scope& scope, const Tensor& x, const RmsNormOptions& options = {},
               Here here = Here::current());
/// The same with the caller's `gain` [width], which may be no tensor.
Tensor rmsNorm(const Tensor& x, const Tensor& gain, double epsilon = 1e-5,
               Here here = Here::current());

/// In a training step, zeroes each element with `probability` and scales up the others.
Tensor dropout(const Scope& scope, const Tensor& x, double probability,
               Here here = Here::current());

struct RotaryOptions {
  /// i32 [time] or [batch, time]. Default: 0, 1, ...
  Tensor positions = {};
  double base = 10000;
  /// Radians per position for each pair, in place of the powers of `base`.
  std::vector<float> frequencies = {};
  /// How many of a head's first elements turn, as if they were all of it. Default: all.
  std::optional<int64_t> size = {};
  /// Multiplies the elements that turn.
  double scale = 1;
  /// Multiplies the frequencies, where they differ from token to token: f32 [batch or 1, time,
  /// pairs].
  Tensor stretch = {};
};

/// Rotary positions for x [batch, time, heads, size]: elements i and i + size / 2 turn as a pair
/// by the angle position * base^(-2i / size), which is computed in fp32.
Tensor rotary(const Scope& scope, const Tensor& x, const RotaryOptions& options = {},
              Here here = Here::current());

/// Each token's position in its own document: i32 [[7, 7, 7, 2, 2]] -> [[0, 1, 2, 0, 1]].
Tensor positionsInDocuments(const Scope& scope, const Tensor& documents,
                            Here here = Here::current());

struct SelfAttentionOptions {
  int64_t heads = 1;
  /// Fewer heads for keys and values: grouped-query attention. Default: `heads`.
  std::optional<int64_t> kvHeads = {};
  /// These four and `dropout` are those of `attention` in ops.h.
  bool causal = false;
  Tensor mask = {};
  Tensor bias = {};
  Tensor documents = {};
  /// Rotary positions, which restart at each of the `documents`.
  bool rotary = false;
  double rotaryBase = 10000;
  double dropout = 0;
  /// Whether the two linear layers have biases.
  bool linearBias = true;
  std::optional<double> initStd = {};
  /// For `out`. Default: `initStd`.
  std::optional<double> outInitStd = {};
  /// Whether `out` has a bias. Default: `linearBias`.
  std::optional<bool> outBias = {};
  /// Default: width / `heads`.
  std::optional<int64_t> headSize = {};
  /// Multiplies the scores. Default: 1 / sqrt(head size).
  std::optional<double> scale = {};
  /// `RotaryOptions::frequencies`
  std::vector<float> rotaryFrequencies = {};
  /// These two are those of `attention`.
  int64_t window = 0;
  double softcap = 0;
  /// `size`, `scale` and `stretch` of `RotaryOptions`.
  std::optional<int64_t> rotarySize = {};
  double rotaryScale = 1;
  Tensor rotaryStretch = {};
  /// Before they turn, each head's query goes through the RMSNorm `q_norm`, and its key through
  /// `k_norm`.
  std::optional<RmsNormOptions> qkNorm = {};
};

/// [batch, time, width] -> the same. Linear layers: `qkv`, whose outputs are all query heads, then
/// all key heads, then all value heads; and `out`.
Tensor selfAttention(const Scope& scope, const Tensor& x, const SelfAttentionOptions& options = {},
                     Here here = Here::current());

/// The fields mean what they do in SelfAttentionOptions.
struct CrossAttentionOptions {
  int64_t heads = 1;
  std::optional<int64_t> kvHeads = {};
  Tensor mask = {};
  Tensor bias = {};
  double dropout = 0;
  bool linearBias = true;
  std::optional<double> initStd = {};
  std::optional<double> outInitStd = {};
};

/// x [batch, queries, width] attends to `context` [batch, keys, any width]; the result has the
/// shape of x. Linear layers: `q`, `kv` and `out`.
Tensor crossAttention(const Scope& scope, const Tensor& x, const Tensor& context,
                      const CrossAttentionOptions& options = {}, Here here = Here::current());

/// The functions of these names in functions.h.
enum class Activation : uint8_t { gelu, geluErf, relu, silu };

struct MlpOptions {
  bool bias = true;
  std::optional<double> initStd = {};
  /// For `down`. Default: `initStd`.
  std::optional<double> outInitStd = {};
  Activation activation = Activation::gelu;
};

/// `down`(activation(`up`(x))), through `hidden` units and back to the width of x.
Tensor mlp(const Scope& scope, const Tensor& x, int64_t hidden, const MlpOptions& options = {},
           Here here = Here::current());

struct SwiGluOptions {
  /// Rounds `hidden` up to a multiple of this.
  int64_t multipleOf = 1;
  bool bias = false;
  std::optional<double> initStd = {};
  /// For `down`. Default: `initStd`.
  std::optional<double> outInitStd = {};
  /// In place of SiLU: `gelu` makes a GeGLU.
  Activation activation = Activation::silu;
  /// One linear layer, `gate_up`, gives the outputs of `gate` and then those of `up`.
  bool fused = false;
};

/// `down`(silu(`gate`(x)) * `up`(x)), through `hidden` units and back to the width of x.
Tensor swiGlu(const Scope& scope, const Tensor& x, int64_t hidden,
              const SwiGluOptions& options = {}, Here here = Here::current());

struct InternLmOptions {
  int64_t heads = 1;
  /// SwiGLU's hidden width is this times the model's, rounded up to a multiple of 256.
  double mlpRatio = 4;
  double epsilon = 1e-5;
  /// The layer's depth, from 0. Output projections start at initStd / sqrt(2 (layer + 1)).
  int64_t layer = 0;
  double initStd = 0.02;
  /// i32 [batch, time], for packed sequences.
  Tensor documents = {};
  /// On the layer's input and on the attention's output.
  double dropout = 0;
  double attentionDropout = 0;
  /// Makes a norm an fp32 region.
  bool fp32Norm1 = false;
  bool fp32Norm2 = false;
  /// Gradient checkpointing of each dropout + residual + norm.
  bool recomputeNorms = false;
};

/// A layer of InternLM on x [batch, time, width]: RMSNorm `norm1`, causal `attn` with rotary
/// positions, RMSNorm `norm2` and SwiGLU `mlp`, with a skip connection around each half.
Tensor internLmLayer(const Scope& scope, const Tensor& x, const InternLmOptions& options = {},
                     Here here = Here::current());

} // namespace ingot::nn
