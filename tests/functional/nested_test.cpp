// The functions under `grad` and `scan`. The gradient of a case here is a second derivative.
#include "tests/functional/cases.h"

namespace ingot::test {
namespace {

Tensor slope(const Tensor& y, const Tensor& x) { return grad(sum(y + y * y / 1024), x); }

Tensor sortedSteps(const Tensor& rows, const Tensor& first) {
  const auto [last, all] = scan(first, rows, [](const Tensor& state, const Tensor& row) {
    const Tensor next = sort(state + cumsum(flip(row))).values;
    return std::pair{next, next};
  });
  return last;
}

const Cases kCases = {
    {"expm1Twice", [](In in) { return slope(expm1(in("a")), in("a")); }},
    {"log1pTwice", [](In in) { return slope(log1p(in("p")), in("p")); }},
    {"exp2Twice", [](In in) { return slope(exp2(in("x")), in("x")); }},
    {"log2Twice", [](In in) { return slope(log2(in("positive")), in("positive")); }},
    {"tanTwice", [](In in) { return slope(tan(in("a")), in("a")); }},
    {"sinhTwice", [](In in) { return slope(sinh(in("x")), in("x")); }},
    {"coshTwice", [](In in) { return slope(cosh(in("x")), in("x")); }},
    {"asinhTwice", [](In in) { return slope(asinh(in("x")), in("x")); }},
    {"asinTwice", [](In in) { return slope(asin(in("unit") / 2), in("unit")); }},
    {"atanhTwice", [](In in) { return slope(atanh(in("unit") / 2), in("unit")); }},
    {"acoshTwice", [](In in) { return slope(acosh(in("positive") + 1.5), in("positive")); }},
    {"powTwice", [](In in) { return slope(pow(in("p") + 0.5, in("a")), in("p")); }},
    {"powByExponentTwice", [](In in) { return slope(pow(in("p") + 0.5, in("a")), in("a")); }},
    {"atan2Twice", [](In in) { return slope(atan2(in("x"), in("y")), in("x")); }},
    {"logAddExpTwice", [](In in) { return slope(logAddExp(in("x"), in("y")), in("x")); }},
    {"eluTwice", [](In in) { return slope(elu(in("a")), in("a")); }},
    {"mishTwice", [](In in) { return slope(mish(in("x")), in("x")); }},
    {"logSigmoidTwice", [](In in) { return slope(logSigmoid(in("a")), in("a")); }},
    {"huberTwice", [](In in) { return slope(huberLoss(in("a"), in("b")), in("a")); }},
    {"bceTwice",
     [](In in) { return slope(binaryCrossEntropyWithLogits(in("a"), in("q")), in("a")); }},
    {"normTwice", [](In in) { return slope(vectorNorm(in("a"), 1), in("a")); }},
    {"sortTwice", [](In in) { return slope(sort(in("a")).values * in("row"), in("a")); }},
    {"cumprodTwice", [](In in) { return slope(cumprod(in("zeros")), in("zeros")); }},
    {"cummaxTwice", [](In in) { return slope(cummax(in("a")).values, in("a")); }},
    {"logCumSumExpTwice", [](In in) { return slope(logCumSumExp(in("a")), in("a")); }},
    {"scatterMeanTwice",
     [](In in) {
       return slope(scatter(in("a"), 1, in("picks"), in("zeros"), {ScatterReduction::mean}),
                    in("zeros"));
     }},
    {"interpolateTwice",
     [](In in) { return slope(interpolate(in("line"), 7, {Interpolation::linear}), in("line")); }},
    {"sortInAScan", [](In in) { return sortedSteps(in("a"), in("row")); }},
};

TEST_AGAINST_PYTORCH(Nested, "nested", kCases, Bound::perTensor)

} // namespace
} // namespace ingot::test
