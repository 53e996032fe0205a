// Matrix products, attention, and the layers and steps that are made of them.

#include "bench/suite/case.h"

namespace ingot::suite {
namespace {

/// `left` ends in the depth.
Tensor product(Case& c, const Shape& left, int64_t columns) {
  Shape right = left;
  right.end()[-2] = left.back();
  right.back() = columns;
  const Tensor x = c.tensor("x", left);
  return matmul(x, c.tensor("y", right));
}

Tensor features(Case& c) { return c.tensor("x", {c.size(16, 512), c.size(32, 256)}); }

Tensor attend(Case& c, const Shape& shape, const AttentionOptions& options = {}) {
  const Tensor q = c.tensor("q", shape);
  const Tensor k = c.tensor("k", shape);
  return attention(c.scope(), q, k, c.tensor("v", shape), options);
}

Shape heads(Case& c) { return {2, c.size(16, 384), c.size(2, 4), c.oneOf({32, 48, 64})}; }

Tensor sequences(Case& c) { return c.tensor("x", {c.size(2, 16), c.size(4, 16), c.size(16, 128)}); }

Tensor fourLayers(Case& c, Tensor x) {
  for (int layer = 0; layer < 4; ++layer)
    x = tanh(nn::linear(c.scope() / layer, x, x.size(-1)));
  return x;
}

/// A block of GPT-2's on one token, against the keys and values of those before it.
Tensor oneToken(Case& c) {
  c.isForwardOnly = true;
  const Scope s = c.scope();
  const Tensor x = c.fed("x", {1, 768});
  const Tensor k = c.data("k", {1, 256, 12, 64});
  const Tensor qkv = nn::linear(s / "qkv", nn::layerNorm(s / "norm", x), 3 * 768);
  const Tensor q = reshape(slice(qkv, 1, 0, 768), {1, 1, 12, 64});
  const Tensor mixed = reshape(attention(s, q, k, c.data("v", k.shape())), x.shape());
  return nn::mlp(s, x + nn::linear(s / "out", mixed, 768), 4 * 768);
}

const Cases kCases = {
    {"matmul",
     [](Case& c) {
       const Shape left = {c.size(32, 512), c.size(32, 512)};
       return product(c, left, c.size(32, 512));
     }},
    {"batched_matmul",
     [](Case& c) {
       const Shape left = {c.size(2, 32), c.size(16, 128), c.size(16, 64)};
       return product(c, left, c.size(16, 128));
     }},
    {"small_products",
     [](Case& c) {
       const Shape left = {c.size(16, 1024), c.size(6, 16), c.size(6, 16)};
       return product(c, left, c.size(6, 16));
     }},
    {"tiny_products",
     [](Case& c) {
       const int64_t side = c.oneOf({2, 3, 4, 5});
       return product(c, {c.size(64, 16384), side, side}, side);
     }},
    {"products_of_2x2", [](Case& c) { return product(c, {36864, 2, 2}, 2); }},
    {"batched_matrix_vector",
     [](Case& c) { return product(c, {c.size(4, 256), c.size(16, 64), c.size(16, 64)}, 1); }},
    {"few_columns",
     [](Case& c) {
       const Shape left = {c.size(64, 8192), c.size(16, 128)};
       return product(c, left, c.oneOf({3, 4}));
     }},
    {"rotate_points",
     [](Case& c) {
       const int64_t side = c.oneOf({3, 4});
       return product(c, {c.size(256, 131072), side}, side);
     }},
    {"matrix_vector", [](Case& c) { return product(c, {c.size(32, 1024), c.size(32, 1024)}, 1); }},
    {"few_rows",
     [](Case& c) {
       const Shape left = {c.oneOf({1, 2, 3, 4}), c.size(32, 1024)};
       return product(c, left, c.size(32, 1024));
     }},
    {"shallow_product",
     [](Case& c) {
       const Shape left = {c.size(64, 8192), c.oneOf({1, 2, 3, 4})};
       return product(c, left, c.size(16, 128));
     }},
    {"deep_product",
     [](Case& c) {
       const Shape left = {c.size(4, 16), c.size(256, 32768)};
       return product(c, left, c.size(4, 16));
     }},
    {"linear",
     [](Case& c) {
       const Tensor x = features(c);
       return nn::linear(c.scope(), x, c.size(32, 1024));
     }},
    {"mlp",
     [](Case& c) {
       const Tensor x = features(c);
       return nn::mlp(c.scope(), x, c.size(64, 512));
     }},
    {"swiglu",
     [](Case& c) {
       const Tensor x = features(c);
       return nn::swiGlu(c.scope(), x, c.size(64, 512));
     }},
    {"linear_cross_entropy",
     [](Case& c) {
       const Tensor x = features(c);
       const int64_t classes = c.size(64, 2048);
       const Tensor labels = c.indices("labels", {x.size(0)}, classes);
       return crossEntropy(nn::linear(c.scope(), x, classes), labels);
     }},
    {"four_layers_at_batch_1",
     [](Case& c) {
       c.isForwardOnly = true;
       return fourLayers(c, c.fed("x", {1, 1024}));
     }},
    {"four_layers_backward_at_batch_1",
     [](Case& c) { return fourLayers(c, c.tensor("x", {1, 1024})); }},
    {"four_layers_beside_busy", [](Case& c) { return fourLayers(c, c.tensor("x", {256, 256})); }},
    {"four_layers_step",
     [](Case& c) {
       c.optimizer = SGD{.rate = 1e-4};
       return fourLayers(c, c.fed("x", {c.size(4, 128), c.size(8, 128)}));
     }},
    {"attention", [](Case& c) { return attend(c, heads(c)); }},
    {"causal_attention", [](Case& c) { return attend(c, heads(c), {.causal = true}); }},
    {"short_attention",
     [](Case& c) { return attend(c, {c.size(4, 128), c.size(4, 12), 4, c.oneOf({8, 16, 32})}); }},
    {"window_as_mask",
     [](Case& c) {
       const Shape shape = heads(c);
       const Tensor time = c.scope().iota(shape[1]);
       const Tensor back = reshape(time, {-1, 1}) - time;
       return attend(c, shape, {.mask = (back >= 0) & (back < c.setting("window", shape[1] / 8))});
     }},
    {"window_attention",
     [](Case& c) {
       const Shape shape = heads(c);
       return attend(c, shape, {.causal = true, .window = c.setting("window", shape[1] / 8)});
     }},
    {"capped_attention", [](Case& c) { return attend(c, heads(c), {.softcap = 2}); }},
    {"self_attention",
     [](Case& c) {
       const Tensor x = c.tensor("x", {2, c.size(16, 192), 4 * c.size(8, 64)});
       return nn::selfAttention(c.scope(), x, {.heads = 4, .causal = true});
     }},
    {"rotary", [](Case& c) { return nn::rotary(c.scope(), c.tensor("x", heads(c))); }},
    {"lstm",
     [](Case& c) {
       const Tensor x = sequences(c);
       return nn::lstm(c.scope(), x, x.size(2)).output;
     }},
    {"gru",
     [](Case& c) {
       const Tensor x = sequences(c);
       return nn::gru(c.scope(), x, x.size(2)).output;
     }},
    {"lstm_at_batch_1",
     [](Case& c) { return nn::lstm(c.scope(), c.tensor("x", {1, 32, 256}), 256).output; }},
    {"shared_left_matrix",
     [](Case& c) {
       const Tensor x = c.tensor("x", {c.size(8, 64), c.size(8, 64)});
       return matmul(x, c.tensor("y", {c.size(2, 64), x.size(1), c.size(16, 196)}));
     }},
    {"batched_dot_products",
     [](Case& c) { return product(c, {c.size(64, 8192), 1, c.size(8, 64)}, 1); }},
    {"narrow_linear",
     [](Case& c) {
       const Tensor x = c.tensor("x", {c.size(64, 16384), c.size(8, 32)});
       return nn::linear(c.scope(), x, c.size(8, 32));
     }},
    {"cross_attention",
     [](Case& c) {
       const Tensor q = c.tensor("q", {c.size(2, 16), c.oneOf({1, 2, 4}), 4, 32});
       const Tensor k = c.tensor("k", {q.size(0), c.size(16, 256), 4, 32});
       return attention(c.scope(), q, k, c.tensor("v", k.shape()));
     }},
    {"generate_one_token", [](Case& c) { return oneToken(c); }},
};

} // namespace
} // namespace ingot::suite
