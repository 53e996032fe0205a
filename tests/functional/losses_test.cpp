#include "tests/functional/cases.h"

#include <cmath>

namespace ingot::test {
namespace {

constexpr LossReduction kNone = LossReduction::none;

const Cases kCases = {
    {"l1", [](In in) { return l1Loss(in("x"), in("y")); }},
    {"l1Weighted", [](In in) { return l1Loss(in("a"), in("b"), {stopGradient(in("weights"))}); }},
    {"huber", [](In in) { return huberLoss(in("x"), in("y"), {.delta = 2, .reduction = kNone}); }},
    {"bce",
     [](In in) {
       return binaryCrossEntropy(in("p"), stopGradient(in("q")), {.reduction = kNone});
     }},
    {"bceWithLogits", [](In in) { return binaryCrossEntropyWithLogits(in("a") * 20, in("q")); }},
    {"bcePositiveWeight",
     [](In in) {
       return binaryCrossEntropyWithLogits(
           in("a"), in("q"),
           {.positiveWeight = stopGradient(in("row")), .reduction = LossReduction::sum});
     }},
    {"kl", [](In in) { return klDivergence(logSoftmax(in("a")), stopGradient(in("p"))); }},
    {"nll",
     [](In in) {
       return nllLoss(logSoftmax(in("a")), in("labels"), {.classWeights = stopGradient(in("row"))});
     }},
    {"labelSmoothing",
     [](In in) { return crossEntropy(in("a"), in("labels"), {.labelSmoothing = 0.2}); }},
    {"classWeights",
     [](In in) {
       return crossEntropy(in("a"), in("labels"),
                           {.labelSmoothing = 0.3, .classWeights = stopGradient(in("row"))});
     }},
    {"klLogTargets",
     [](In in) {
       return klDivergence(logSoftmax(in("a")), logSoftmax(in("b")), {.logTargets = true});
     }},
    {"cosineEmbedding",
     [](In in) {
       return cosineEmbeddingLoss(in("a"), in("b"), scopeOf(in("a")).iota(3) == 0,
                                  {.margin = -0.9});
     }},
};

TEST_AGAINST_PYTORCH(Losses, "losses", kCases, Bound::perTensor)

TEST(Losses, IgnoreWhatATargetWithoutWeightOrProbabilityHolds) {
  Probe probe;
  const Scope s = probe.root();
  const Tensor weights = s.iota(2) == 0;
  probe.watch("binary",
              binaryCrossEntropyWithLogits(probe.variable("x", {2}, {0, NAN}),
                                           s.constant({2}, Values{1, NAN}), {.weights = weights}));
  probe.watch("kl", klDivergence(probe.variable("q", {2, 2}, {-1, -INFINITY, NAN, 0}),
                                 s.constant({2, 2}, Values{1, 0, NAN, -1}), {.weights = weights}));
  probe.run();
  EXPECT_FLOAT_EQ(probe.value("binary")[0], std::log(2.0F));
  EXPECT_EQ(probe.gradient("x"), (Values{-0.5, 0}));
  EXPECT_EQ(probe.value("kl"), Values{1});
  EXPECT_EQ(probe.gradient("q"), (Values{-1, 0, 0, 0}));
}

} // namespace
} // namespace ingot::test
