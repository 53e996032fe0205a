// Elementwise functions, reductions, norms and losses.

#include "bench/suite/case.h"

namespace ingot::suite {
namespace {

Tensor matrix(Case& c, float low = -2) {
  return c.tensor("x", {c.size(16, 1024), c.size(64, 1024)}, low);
}

Tensor narrow(Case& c) { return c.tensor("x", {c.size(256, 65536), c.oneOf({2, 3, 4, 5, 8, 10})}); }

Tensor labelled(Case& c, const Tensor& x) {
  return crossEntropy(x, c.indices("labels", {x.size(0)}, x.size(1)));
}

Tensor greatest(Case& c, const Tensor& x, int64_t k) {
  return topK(c.scope(), x, c.setting("k", k)).values;
}

const Cases kCases = {
    {"add",
     [](Case& c) {
       const Tensor x = matrix(c);
       const Tensor y = c.tensor("y", x.shape());
       return x + y;
     }},
    {"maximum",
     [](Case& c) {
       const Tensor x = matrix(c);
       const Tensor y = c.tensor("y", x.shape());
       return maximum(x, y);
     }},
    {"where",
     [](Case& c) {
       const Tensor x = matrix(c);
       const Tensor y = c.tensor("y", x.shape());
       return where(x > 0, x, y);
     }},
    {"divide",
     [](Case& c) {
       const Tensor x = matrix(c, 1);
       return c.tensor("y", x.shape()) / x;
     }},
    {"scale_columns",
     [](Case& c) {
       const Tensor x = matrix(c);
       return x * c.tensor("y", {x.size(1)});
     }},
    {"scale_rows",
     [](Case& c) {
       const Tensor x = matrix(c);
       return x * c.tensor("y", {x.size(0), 1});
     }},
    {"scale_narrow",
     [](Case& c) {
       const Tensor x = narrow(c);
       return x * c.tensor("y", {x.size(1)});
     }},
    {"exp", [](Case& c) { return exp(matrix(c)); }},
    {"log", [](Case& c) { return log(matrix(c, 1)); }},
    {"sin", [](Case& c) { return sin(matrix(c)); }},
    {"tanh", [](Case& c) { return tanh(matrix(c)); }},
    {"pow", [](Case& c) { return pow(matrix(c, 1), 1.7); }},
    {"relu", [](Case& c) { return relu(matrix(c)); }},
    {"sigmoid", [](Case& c) { return sigmoid(matrix(c)); }},
    {"silu", [](Case& c) { return silu(matrix(c)); }},
    {"softplus", [](Case& c) { return softplus(matrix(c)); }},
    {"gelu", [](Case& c) { return gelu(matrix(c)); }},
    {"gelu_erf", [](Case& c) { return geluErf(matrix(c)); }},
    {"dropout",
     [](Case& c) {
       c.isRandom = true;
       return nn::dropout(c.scope() / "dropout", matrix(c), 0.1);
     }},
    {"sum", [](Case& c) { return sum(matrix(c)); }},
    {"sum_rows", [](Case& c) { return sum(matrix(c), 1); }},
    {"sum_columns", [](Case& c) { return sum(matrix(c), 0); }},
    {"sum_middle",
     [](Case& c) {
       return sum(c.tensor("x", {c.size(8, 2048), c.size(4, 16), c.size(8, 32)}), 1);
     }},
    {"sum_narrow_rows", [](Case& c) { return sum(narrow(c), 1); }},
    {"sum_narrow_columns", [](Case& c) { return sum(narrow(c), 0); }},
    {"max_rows", [](Case& c) { return max(matrix(c), 1); }},
    {"distances",
     [](Case& c) {
       const int64_t width = c.oneOf({2, 3, 4});
       const Tensor x = c.tensor("x", {c.size(16, 512), 1, width});
       return sum(square(x - c.tensor("y", {c.size(16, 512), width})), -1);
     }},
    {"softmax", [](Case& c) { return softmax(matrix(c)); }},
    {"softmax_columns", [](Case& c) { return softmax(matrix(c), 0); }},
    {"softmax_narrow", [](Case& c) { return softmax(narrow(c)); }},
    {"log_softmax", [](Case& c) { return logSoftmax(matrix(c)); }},
    {"log_sum_exp", [](Case& c) { return logSumExp(matrix(c), 1); }},
    {"layer_norm", [](Case& c) { return nn::layerNorm(c.scope(), matrix(c)); }},
    {"layer_norm_narrow", [](Case& c) { return nn::layerNorm(c.scope(), narrow(c)); }},
    {"rms_norm", [](Case& c) { return nn::rmsNorm(c.scope(), matrix(c)); }},
    {"normalize_pairs",
     [](Case& c) {
       const Tensor x = c.tensor("x", {c.size(256, 262144), 2});
       return x * rsqrt(sum(x * x, keep(-1)));
     }},
    {"cross_entropy", [](Case& c) { return labelled(c, matrix(c)); }},
    {"cross_entropy_narrow", [](Case& c) { return labelled(c, narrow(c)); }},
    {"mse",
     [](Case& c) {
       const Tensor x = matrix(c);
       return mse(x, c.data("y", x.shape()));
     }},
    {"cumsum", [](Case& c) { return cumsum(c.scope(), matrix(c)); }},
    {"top_k", [](Case& c) { return greatest(c, matrix(c), 8); }},
    {"top_50", [](Case& c) { return greatest(c, c.tensor("x", {4, 50000}), 50); }},
    {"top_1000", [](Case& c) { return greatest(c, c.tensor("x", {4, 50000}), 1000); }},
    {"softmax_long_rows",
     [](Case& c) { return softmax(c.tensor("x", {c.oneOf({1, 2, 3}), c.size(1024, 400000)})); }},
    {"softmax_middle",
     [](Case& c) {
       return softmax(c.tensor("x", {c.size(2, 16), c.size(4, 20), c.size(16, 2048)}), 1);
     }},
    {"sum_short_rows",
     [](Case& c) { return sum(c.tensor("x", {c.size(64, 32768), c.size(16, 32)}), 1); }},
    {"sum_outer_and_last",
     [](Case& c) {
       return sum(c.tensor("x", {c.size(2, 16), c.size(8, 128), c.size(16, 196)}), {0, 2});
     }},
    {"sum_transposed",
     [](Case& c) {
       const Tensor x = matrix(c);
       return sum(x * transpose(c.tensor("y", {x.size(1), x.size(0)})), 1);
     }},
    {"layer_norm_short",
     [](Case& c) {
       return nn::layerNorm(c.scope(), c.tensor("x", {c.size(64, 16384), c.size(16, 32)}));
     }},
    {"scale_short",
     [](Case& c) {
       const Tensor x = c.tensor("x", {c.size(64, 16384), c.size(16, 32)});
       return x * c.tensor("y", {x.size(1)});
     }},
};

} // namespace
} // namespace ingot::suite
