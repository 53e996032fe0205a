#include "tests/gpu_check/cases.h"

#include <fmt/core.h>
#include <ingot/ingot.h>

namespace ingot::gpu_check {

namespace {

Tensor weight(Graph& graph, std::string_view name, const Shape& shape) {
  return graph.root().parameter(name, shape, init::normal(1));
}

Tensor distanceFromNoise(Graph& graph, const Tensor& y) {
  return mse(y, graph.input("targets", f32, y.shape()));
}

/// Batched and transposed products and a bias, none of them aligned.
Tensor products(Graph& graph) {
  const Tensor x = graph.input("x", f32, {3, 37, 29});
  const Tensor scores =
      matmul(x * weight(graph, "gain", {29}), transpose(weight(graph, "keys", {3, 21, 29})));
  const Tensor mixed = matmul(softmax(scores / 4), weight(graph, "values", {3, 21, 19}));
  return distanceFromNoise(graph, nn::linear(graph.root() / "out", tanh(mixed), 45));
}

/// Grouped products with aligned operands and without, and loads from none to over a tile. The
/// choices are fixed, since a router's could differ with a rounding.
Tensor groupedProducts(Graph& graph) {
  constexpr int64_t kTokens = 150;
  const Tensor x = graph.input("x", f32, {kTokens, 40}) * weight(graph, "gain", {40});
  const Expert expert = [](const Scope& s, const Tensor& rows) {
    return nn::linear(s / "down", tanh(nn::linear(s / "up", rows, 72)), 19);
  };
  const Tensor token = reshape(graph.root().iota(kTokens), {kTokens, 1});
  const Tensor choices = where(token >= 7, cast(token >= 9, i32) + 2, 0);
  const StackedExperts experts = stackExperts(graph.root() / "experts", 4, x.shape(), expert);
  return distanceFromNoise(graph, experts.routed(x, choices));
}

/// The weight's gradient is small, and its sums have a prime length: every split-K is uneven.
Tensor unevenSplits(Graph& graph) {
  const Tensor x = graph.input("x", f32, {4099, 16});
  return distanceFromNoise(graph, matmul(x, weight(graph, "narrow", {16, 8})));
}

/// Long rows, long columns and a transpose that must move its elements.
Tensor reductions(Graph& graph) {
  const Tensor x = graph.input("x", f32, {131, 1500}) + weight(graph, "shift", {1500});
  const Tensor normal = nn::layerNorm(graph.root() / "norm", x);
  const Tensor turned = transpose(geluErf(normal)) * weight(graph, "gain", {131});
  return distanceFromNoise(graph, turned - mean(square(turned), {0}));
}

/// Grouped heads, and keys that end in the middle of a tile.
Tensor attentionOf(Graph& graph, int64_t size, bool isCausal) {
  constexpr int64_t kKeys = 77;
  const int64_t queries = isCausal ? kKeys : 50;
  AttentionOptions options = {.causal = isCausal, .dropout = 0.25};
  if (!isCausal) {
    options.mask = graph.input("mask", boolean, {1, 1, queries, kKeys});
    options.bias = weight(graph, "bias", {1, 2, queries, kKeys});
  }
  const Tensor q = weight(graph, "q", {1, queries, 2, size});
  const Tensor k = weight(graph, "k", {1, kKeys, 1, size});
  const Tensor v = weight(graph, "v", {1, kKeys, 1, size});
  return distanceFromNoise(graph, attention(graph.root() / "attention", q, k, v, options));
}

/// Documents of 150 tokens, between which whole tiles are skipped.
Tensor packedAttention(Graph& graph) {
  constexpr int64_t kTime = 400;
  const Tensor documents = cast(cast(graph.root().iota(kTime), f32) / 150, i32);
  const Tensor q = weight(graph, "q", {1, kTime, 2, 64});
  const Tensor k = weight(graph, "k", {1, kTime, 1, 64});
  const Tensor v = weight(graph, "v", {1, kTime, 1, 64});
  const AttentionOptions options = {.causal = true, .documents = reshape(documents, {1, kTime})};
  return distanceFromNoise(graph, attention(graph.root() / "attention", q, k, v, options));
}

} // namespace

Case gptCase(std::string name, const models::GptConfig& config, DType precision) {
  const auto build = [config](Graph& graph) {
    const Shape shape = {config.batch, config.seq};
    const Tensor logits = models::gpt(graph.root(), graph.input("ids", i32, shape), config);
    return crossEntropy(logits, graph.input("labels", i32, shape));
  };
  return {std::move(name), precision, build};
}

Case llamaCase(std::string name, const models::LlamaConfig& config, DType precision) {
  const auto build = [config](Graph& graph) {
    const Shape shape = {config.batch, config.seq};
    const Tensor ids = graph.input("ids", i32, shape);
    const Tensor logits = models::llama(graph.root(), ids, config).logits;
    return crossEntropy(logits, graph.input("labels", i32, shape));
  };
  return {std::move(name), precision, build};
}

Case adaptersCase(int64_t rows) {
  const auto build = [rows](Graph& graph) {
    const Tensor x = graph.input("x", f32, {rows, 64});
    const Tensor y = lora({}, [&] {
      return nn::linear(graph.root() / "out", tanh(nn::linear(graph.root() / "in", x, 64)), 64);
    });
    freezeAllButAdapters(graph);
    return mse(y, x);
  };
  return {"adapters-bf16", bf16, build};
}

Case fp8Case() {
  const auto build = [](Graph& graph) {
    const Tensor x = graph.input("x", f32, {3, 50, 144});
    const Tensor hidden = tanh(nn::linear(graph.root() / "in", x, 48));
    const Tensor stacked = matmul(hidden, weight(graph, "stack", {3, 48, 32})) / 8;
    return distanceFromNoise(graph, nn::linear(graph.root() / "head", stacked, 16));
  };
  return {"linear-fp8", fp8, build};
}

std::vector<Case> cudnnCases() {
  const auto attend = [](int64_t keys, int64_t groups, int64_t size, bool isCausal) {
    return [=](Graph& graph) {
      // A weight's own gradient would be f32, which cuDNN does not give.
      const auto heads = [&](const std::string& name, const Shape& shape) {
        return graph.input(name, f32, shape) + weight(graph, name + "_shift", {shape[1], 1, size});
      };
      const Tensor q = heads("q", {2, 77, 2, size});
      const Tensor k = heads("k", {2, keys, groups, size});
      const Tensor v = heads("v", {2, keys, groups, size});
      return distanceFromNoise(
          graph, attention(graph.root() / "attention", q, k, v, {.causal = isCausal}));
    };
  };
  return {llamaCase("llama-bf16", kConformanceLlama, bf16),
          {"attention-causal-bf16", bf16, attend(77, 2, 64, true)},
          {"attention-cross-f16", f16, attend(131, 1, 40, false)}};
}

std::vector<Case> conformanceCases() {
  std::vector<Case> cases = {{"reductions-f32", f32, reductions},
                             {"uneven-splits-bf16", bf16, unevenSplits},
                             {"attention-64-documents-bf16", bf16, packedAttention},
                             llamaCase("llama-bf16", kConformanceLlama, bf16)};
  for (const DType precision : {f32, bf16, f16}) {
    const auto named = [&](std::string_view stem) {
      return fmt::format("{}-{}", stem, toString(precision));
    };
    cases.push_back(gptCase(named("gpt"), kConformanceGpt, precision));
    cases.push_back({named("products"), precision, products});
    cases.push_back({named("grouped"), precision, groupedProducts});
    for (const int64_t size : {24, 64, 128}) {
      // Both kinds at each size and in each 16-bit type, without every combination.
      const bool isCausal = (size == 64) == (precision == bf16);
      cases.push_back({named(fmt::format("attention-{}-{}", size, isCausal ? "causal" : "masked")),
                       precision,
                       [=](Graph& graph) { return attentionOf(graph, size, isCausal); }});
    }
  }
  return cases;
}

} // namespace ingot::gpu_check
