// Linear layers, MLPs, embeddings and dropout.
#include "frontend/library/arguments.h"
#include "frontend/library/lora.h"

#include <ingot/functions.h>
#include <ingot/init.h>
#include <ingot/nn.h>

#include <cmath>

namespace ingot::nn {

namespace {

Tensor activate(const Tensor& x, Activation activation) {
  if (activation == Activation::relu)
    return relu(x);
  if (activation == Activation::silu)
    return silu(x);
  return activation == Activation::geluErf ? geluErf(x) : gelu(x);
}

/// The options of an MLP's first layers, and of its last.
std::pair<LinearOptions, LinearOptions> projectionsOf(const auto& mlp) {
  return {{mlp.bias, mlp.initStd, TensorSplit{.axis = 0}},
          {mlp.bias, mlp.outInitStd ? mlp.outInitStd : mlp.initStd, TensorSplit{.axis = 1}}};
}

} // namespace

Tensor linear(const Scope& scope, const Tensor& x, int64_t outputs, const LinearOptions& options,
              Here here) {
  const Call call("linear", scope, here);
  call.needRows(x);
  call.needPositive("outputs", outputs);
  const int64_t inputs = x.size(-1);
  const double initStd = options.initStd.value_or(1 / std::sqrt(static_cast<double>(inputs)));
  const Tensor weight = scope.parameter("weight", {outputs, inputs}, init::normal(initStd));
  const Tensor bias = options.bias ? scope.parameter("bias", {outputs}, init::zeros()) : Tensor();
  if (options.split) {
    parallelize(weight, *options.split);
    if (TensorSplit split = *options.split; options.bias && split.axis % 2 == 0) {
      split.axis = 0;
      parallelize(bias, split);
    }
  }
  return adapted(scope, x, linear(x, weight, bias), options.split);
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, Here here) {
  const Call call("linear", here);
  call.needRows(x);
  if (weight.dtype() != f32 || weight.rank() != 2 || weight.size(1) != x.size(-1))
    call.reject(fmt::format("an f32 weight [outputs,{}] for {}", x.size(-1), toString(x.shape())),
                describe(weight));
  if (bias.defined() && (bias.dtype() != f32 || bias.shape() != Shape{weight.size(0)}))
    call.reject(fmt::format("an f32 bias [{}]", weight.size(0)), describe(bias));
  return matmul(x, transpose(weight), bias);
}

Tensor embedding(const Scope& scope, const Tensor& ids, int64_t rows, int64_t width,
                 const EmbeddingOptions& options, Here here) {
  const Call call("embedding", scope, here);
  if (ids.dtype() != i32)
    call.reject("i32 ids", describe(ids));
  call.needPositive("rows", rows);
  call.needPositive("a width", width);
  const Tensor table = scope.parameter("weight", {rows, width}, init::normal(options.initStd));
  return take(parallelize(table, {.padded = true}), ids);
}

Tensor dropout(const Scope& scope, const Tensor& x, double probability, Here here) {
  const Call call("dropout", scope, here);
  call.needFloat(x);
  call.needProbability("a probability", probability);
  if (probability == 0)
    return x;
  const Tensor kept = uniform(scope, x.shape()) >= probability;
  return where(scope.training(), where(kept, x * (1 / (1 - probability)), 0), x);
}

Tensor mlp(const Scope& scope, const Tensor& x, int64_t hidden, const MlpOptions& options,
           Here here) {
  const Call call("mlp", scope, here);
  call.needRows(x);
  call.needPositive("a hidden width", hidden);
  const auto [up, down] = projectionsOf(options);
  const Tensor units = activate(linear(scope / "up", x, hidden, up), options.activation);
  return linear(scope / "down", units, x.size(-1), down);
}

Tensor swiGlu(const Scope& scope, const Tensor& x, int64_t hidden, const SwiGluOptions& options,
              Here here) {
  const Call call("swiGlu", scope, here);
  call.needRows(x);
  call.needPositive("a hidden width", hidden);
  call.needPositive("multipleOf", options.multipleOf);
  const int64_t units = (((hidden - 1) / options.multipleOf) + 1) * options.multipleOf;
  auto [up, down] = projectionsOf(options);
  if (options.fused) {
    up.split->segments = {units, units};
    const std::vector<Tensor> halves =
        split(linear(scope / "gate_up", x, 2 * units, up), -1, up.split->segments);
    return linear(scope / "down", activate(halves[0], options.activation) * halves[1], x.size(-1),
                  down);
  }
  const Tensor gate = activate(linear(scope / "gate", x, units, up), options.activation);
  return linear(scope / "down", gate * linear(scope / "up", x, units, up), x.size(-1), down);
}

} // namespace ingot::nn
