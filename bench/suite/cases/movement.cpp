// Copies in another layout, and ops that follow indices.

#include "bench/suite/case.h"

namespace ingot::suite {
namespace {

Tensor matrix(Case& c) { return c.tensor("x", {c.size(32, 1024), c.size(32, 1024)}); }

/// [batch, channels, height, width] -> [batch, height, width, channels]
Tensor channelsLast(Case& c, int64_t batch, int64_t channels) {
  const int64_t side = c.size(8, 56);
  return permute(c.tensor("x", {batch, channels, side, side}), {0, 2, 3, 1});
}

/// Each node's softmax over its incoming edges, for several heads.
Tensor graphAttention(Case& c) {
  const int64_t nodes = c.size(32, 4096);
  const int64_t edges = c.size(128, 32768);
  const int64_t heads = c.oneOf({1, 2, 4});
  const Tensor x = c.tensor("x", {nodes, heads, c.size(4, 16)});
  const Tensor from = c.indices("source", {edges}, nodes);
  const Tensor to = c.indices("target", {edges}, nodes);
  const Tensor keys = c.tensor("keys", {nodes, heads});
  const Tensor scores = exp(take(keys, from) + take(c.tensor("queries", {nodes, heads}), to));
  const Tensor totals = scatterAdd(fullLike(keys, 0), to, scores);
  const Tensor weights = reshape(scores / take(totals, to), {edges, heads, 1});
  return scatterAdd(fullLike(x, 0), to, weights * take(x, from));
}

const Cases kCases = {
    {"transpose", [](Case& c) { return transpose(matrix(c)); }},
    {"transpose_1024", [](Case& c) { return transpose(c.tensor("x", {1024, 1024})); }},
    {"add_transposed",
     [](Case& c) {
       const Tensor x = matrix(c);
       return x + transpose(c.tensor("y", {x.size(1), x.size(0)}));
     }},
    {"channels_last", [](Case& c) { return channelsLast(c, 4, c.size(8, 64)); }},
    {"three_channels_last", [](Case& c) { return channelsLast(c, c.size(2, 64), 3); }},
    {"split_heads",
     [](Case& c) {
       return permute(c.tensor("x", {4, c.size(8, 512), c.size(2, 8), c.size(8, 64)}),
                      {0, 2, 1, 3});
     }},
    {"pixel_shuffle",
     [](Case& c) {
       const int64_t side = c.size(8, 64);
       const Tensor x = c.tensor("x", {c.size(4, 64), 2, 2, side, side});
       return permute(x, {0, 3, 1, 4, 2});
     }},
    {"concat",
     [](Case& c) {
       const Tensor x = matrix(c);
       return concat({x, c.tensor("y", {x.size(0), c.size(8, 256)})}, 1);
     }},
    {"interleave",
     [](Case& c) {
       const Tensor x = c.tensor("x", {c.size(256, 262144), 1});
       return concat({x, c.tensor("y", x.shape())}, 1);
     }},
    {"slice",
     [](Case& c) {
       const Tensor x = matrix(c);
       return slice(x, 1, 3, x.size(1) / 2);
     }},
    {"pad", [](Case& c) { return pad(matrix(c), 1, 2, 3); }},
    {"embedding",
     [](Case& c) {
       const int64_t rows = c.size(64, 8192);
       const Tensor ids = c.indices("ids", {c.size(32, 4096)}, rows);
       return nn::embedding(c.scope(), ids, rows, c.size(16, 128));
     }},
    {"embedding_bag",
     [](Case& c) {
       const int64_t rows = c.size(64, 8192);
       const Tensor ids = c.indices("ids", {c.size(8, 512), c.size(4, 32)}, rows);
       return nn::embeddingBag(c.scope(), ids, rows, c.size(16, 64));
     }},
    {"take_elements",
     [](Case& c) {
       const Tensor x = c.tensor("x", {c.size(64, 65536)});
       return take(x, c.indices("ids", {c.size(256, 262144)}, x.size(0)));
     }},
    {"scatter_add",
     [](Case& c) {
       const Tensor x = c.tensor("x", {c.size(32, 4096), c.size(8, 64)});
       const Tensor ids = c.indices("ids", {c.size(64, 16384)}, x.size(0));
       return scatterAdd(x, ids, c.tensor("y", {ids.size(0), x.size(1)}));
     }},
    {"graph_attention", [](Case& c) { return graphAttention(c); }},
    {"sparse_step",
     [](Case& c) {
       c.optimizer = SGD{.rate = 0.1};
       return nn::embedding(c.scope(), c.indices("ids", {1024}, 1000000), 1000000, 16);
     }},
    {"transpose_small_matrices",
     [](Case& c) {
       const int64_t side = c.oneOf({2, 3, 4, 6, 8});
       return transpose(c.tensor("x", {c.size(64, 16384), side, side}));
     }},
    {"reverse_axes",
     [](Case& c) {
       return permute(c.tensor("x", {c.size(8, 96), c.size(8, 96), c.size(8, 96)}), {2, 1, 0});
     }},
    {"narrow_slice",
     [](Case& c) {
       return slice(c.tensor("x", {c.size(256, 131072), c.oneOf({4, 6, 7})}), 1, 1, 4);
     }},
};

} // namespace
} // namespace ingot::suite
