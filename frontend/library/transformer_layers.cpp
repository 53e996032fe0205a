#include "frontend/library/arguments.h"

#include <ingot/functions.h>
#include <ingot/transformer.h>

#include <cmath>
#include <string>
#include <vector>

namespace ingot::nn {

namespace {

constexpr int64_t kMlpRatio = 4;

void check(const Call& call, const Tensor& x, const TransformerOptions& options) {
  call.needSequences(x);
  call.needPositive("heads", options.heads);
  call.needPositive("layers", options.layers);
  call.needPositive("a headSize", options.headSize.value_or(1));
  call.needPositive("a hidden width", options.hidden.value_or(1));
  call.needProbability("a hiddenDropout", options.hiddenDropout);
  call.needProbability("an attentionDropout", options.attentionDropout);
  call.needProbability("a dropPath", options.dropPath);
  if (!options.headSize && x.size(2) % options.heads != 0)
    call.reject(fmt::format("a headSize, or a number of heads that divides the width of {}",
                            toString(x.shape())),
                std::to_string(options.heads));

  if (options.context.defined())
    call.needContext(options.context, x);
  else if (options.contextMask.defined())
    call.reject("a context for its contextMask", "none");
}

/// The branches of one layer. Each takes the residual stream and returns it with its share added.
class Branches {
public:
  Branches(const TransformerOptions& options, int64_t width)
      : options_(options), width_(width),
        headSize_(options.headSize.value_or(width / options.heads)),
        outInitStd_(options.initStd / std::sqrt(2 * static_cast<double>(options.layers))) {}

  Tensor addSelfAttention(const Scope& scope, const Tensor& x) const {
    const Tensor norm = options_.outputNorm ? x : layerNorm(scope / "norm", x, options_.norm);
    const std::vector<Tensor> qkv = project(scope, "qkv", norm);
    const Tensor y = attend(scope, qkv[0], qkv[1], qkv[2], options_.causal, options_.mask);
    return join(scope, x, {y, norm}, options_.dropPath);
  }

  Tensor addCrossAttention(const Scope& scope, const Tensor& x) const {
    const Tensor norm = layerNorm(scope / "norm", x, options_.norm);
    const Tensor q = project(scope, "q", norm).front();
    const std::vector<Tensor> kv = project(scope, "kv", options_.context);
    return join(scope, x, {attend(scope, q, kv[0], kv[1], false, options_.contextMask), norm}, 0);
  }

  Tensor addMlp(const Scope& scope, const Tensor& x) const {
    const Normed branch = layerNormMlp(scope, x, options_.hidden.value_or(kMlpRatio * width_),
                                       {.norm = options_.norm,
                                        .bias = options_.bias,
                                        .initStd = options_.initStd,
                                        .outInitStd = outInitStd_});
    return join(scope, x, branch, options_.dropPath);
  }

private:
  /// One [batch, time, heads, size] for each letter of `names`.
  std::vector<Tensor> project(const Scope& scope, const std::string& names, const Tensor& x) const {
    const int64_t heads = options_.heads;
    // `groups` times all the heads, each of `size`.
    const auto projection = [&](const std::string& name, int64_t groups, int64_t size) {
      const TensorSplit byHeads{.segments = Shape(groups, heads * size), .headSize = size};
      const LinearOptions in{.bias = options_.bias, .initStd = options_.initStd, .split = byHeads};
      return reshape(linear(scope / name, x, groups * heads * size, in),
                     {x.size(0), x.size(1), groups * heads, size});
    };
    const int64_t parts = std::ssize(names);
    if (options_.qkv == QkvLayout::fused)
      return split(projection(names, parts, headSize_), 2, Shape(parts, heads));
    if (options_.qkv == QkvLayout::interleaved)
      return split(projection(names, 1, parts * headSize_), 3, Shape(parts, headSize_));
    std::vector<Tensor> results;
    results.reserve(names.size());
    for (const char name : names)
      results.push_back(projection({name}, 1, headSize_));
    return results;
  }

  Tensor attend(const Scope& scope, const Tensor& q, const Tensor& k, const Tensor& v, bool causal,
                const Tensor& mask) const {
    const Tensor y =
        attention(scope / "scores", q, k, v,
                  {.causal = causal, .mask = mask, .dropout = options_.attentionDropout});
    return linear(scope / "out", reshape(y, {y.size(0), y.size(1), options_.heads * headSize_}),
                  width_,
                  {.bias = options_.bias,
                   .initStd = outInitStd_,
                   .split = TensorSplit{.axis = 1, .headSize = headSize_}});
  }

  Tensor join(const Scope& scope, const Tensor& x, const Normed& branch, double dropPath) const {
    Tensor y = dropout(scope / "dropout", branch.output, options_.hiddenDropout);
    if (dropPath > 0)
      y *= dropout(scope / "drop_path", scope.full({x.size(0), 1, 1}, 1), dropPath);
    return (options_.residualAfterNorm ? branch.norm : x) + y;
  }

  const TransformerOptions& options_;
  int64_t width_;
  int64_t headSize_;
  double outInitStd_;
};

} // namespace

Normed layerNormLinear(const Scope& scope, const Tensor& x, int64_t outputs,
                       const LayerNormLinearOptions& options, Here here) {
  const Call call("layerNormLinear", scope, here);
  call.needRows(x);
  call.needPositive("outputs", outputs);
  const Tensor norm = layerNorm(scope / "norm", x, options.norm);
  const LinearOptions dense{
      .bias = options.bias, .initStd = options.initStd, .split = options.split};
  return {linear(scope / "linear", norm, outputs, dense), norm};
}

Normed layerNormMlp(const Scope& scope, const Tensor& x, int64_t hidden,
                    const LayerNormMlpOptions& options, Here here) {
  const Call call("layerNormMlp", scope, here);
  call.needRows(x);
  call.needPositive("a hidden width", hidden);
  const Tensor norm = layerNorm(scope / "norm", x, options.norm);
  const MlpOptions dense{
      .bias = options.bias, .initStd = options.initStd, .outInitStd = options.outInitStd};
  return {mlp(scope, norm, hidden, dense), norm};
}

Tensor transformerLayer(const Scope& scope, const Tensor& x, const TransformerOptions& options,
                        Here here) {
  const Call call("transformerLayer", scope, here);
  check(call, x, options);
  const Branches branches(options, x.size(2));
  Tensor y = branches.addSelfAttention(scope / "attn", x);
  if (options.context.defined())
    y = branches.addCrossAttention(scope / "cross", y);
  y = branches.addMlp(scope / "mlp", y);
  return options.outputNorm ? layerNorm(scope / "norm", y, options.norm) : y;
}

} // namespace ingot::nn
