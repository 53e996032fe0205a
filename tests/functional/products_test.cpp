#include "tests/functional/cases.h"

namespace ingot::test {
namespace {

Tensor attend(In in, int64_t window, double softcap, bool causal) {
  const std::vector<Tensor> qkv = chunk(in("image") / 4, 3, 2);
  return attention(scopeOf(qkv[0]), qkv[0], qkv[1], qkv[2],
                   {.scale = 2,
                    .causal = causal,
                    .bias = pad(in("row"), 0, 0, 1),
                    .window = window,
                    .softcap = softcap});
}

const Cases kCases = {
    {"causalWindow", [](In in) { return attend(in, 2, 1.5, true); }},
    {"windowBothWays", [](In in) { return attend(in, 3, 0.5, false); }},
    {"einsumMatmul", [](In in) { return einsum("ik,jk->ji", {in("a"), in("ties")}); }},
    {"einsumBatch", [](In in) { return einsum("bqd, bkd -> bqk", {in("cube"), in("cube2")}); }},
    {"einsumImplicit", [](In in) { return einsum("...j,Aj", {in("cube"), in("zeros")}); }},
    {"einsumChain",
     [](In in) { return einsum("ij,k,jl,il->k", {in("a"), in("weights"), in("ties"), in("b")}); }},
    {"einsumTrace", [](In in) { return einsum("ii", {in("ties")}); }},
    {"einsumDiagonal",
     [](In in) {
       return einsum("ijj,ik->kj",
                     {slice(slice(select(in("image"), 0, 0), 0, 0, 3), 1, 0, 2), in("a")});
     }},
    {"einsumBroadcast",
     [](In in) { return einsum("...ij,...ij->...j", {in("cube"), slice(in("zeros"), 0, 0, 1)}); }},
    {"convolution3d",
     [](In in) {
       return convolution(in("volume"), in("kernel3"), in("row"),
                          {.stride = {1, 2, 1}, .padding = 1});
     }},
    {"depthwise3d",
     [](In in) {
       return convolution(in("volume"), slice(slice(in("kernel3"), 3, 0, 1), 4, 0, 2), {},
                          {.dilation = {2, 1, 1}, .groups = 2});
     }},
    {"transposed3d",
     [](In in) {
       return transposedConvolution(
           in("features3"), in("kernel3"), {},
           {.stride = {2, 1, 3}, .padding = {0, 1, 1}, .outputPadding = {1, 0, 0}});
     }},
};

TEST_AGAINST_PYTORCH(Products, "products", kCases, Bound::withProducts)

TEST(Einsum, RefusesAnEquationThatDoesNotFit) {
  Graph g;
  const Tensor x = g.input("x", f32, {2, 3});
  const auto errorFor = [&](std::string_view equation) {
    return errorOf([&] { einsum(equation, {x, x}); });
  };
  EXPECT_EQ(errorFor("ij,kj"), "");
  EXPECT_TRUE(mentions(errorFor("ij,jk"), {__FILE__, "one size for each letter", "[2,3]"}));
  EXPECT_TRUE(mentions(errorFor("ij"), {"a term for each operand"}));
  EXPECT_TRUE(mentions(errorFor("ijk,ij"), {"an axis for each letter"}));
  EXPECT_TRUE(mentions(errorFor("i..,ij"), {"terms of letters"}));
  EXPECT_TRUE(mentions(errorFor("ij,ij->ii"), {"each at most once"}));
  EXPECT_TRUE(mentions(errorFor("ij,ij->k"), {"the operands' letters"}));
}

} // namespace
} // namespace ingot::test
