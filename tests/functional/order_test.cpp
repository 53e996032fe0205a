#include "tests/functional/cases.h"

namespace ingot::test {
namespace {

const Cases kCases = {
    {"sort", [](In in) { return sort(in("ties")).values; }},
    {"sortDown", [](In in) { return sort(in("cube"), {1, true}).values; }},
    {"argsort", [](In in) { return argsort(in("nans")); }},
    {"argsortDown", [](In in) { return argsort(in("nans"), {.descending = true}); }},
    {"argsortIntegers", [](In in) { return argsort(in("ints")); }},
    {"topK", [](In in) { return topK(in("cube"), 3).values; }},
    {"bottomK", [](In in) { return topK(in("cube"), 2, {1, false}).indices; }},
    {"maxAlong", [](In in) { return maxAlong(in("ties"), 1).values; }},
    {"minAlong", [](In in) { return minAlong(in("ties"), 0).indices; }},
    {"median", [](In in) { return median(in("a")).values; }},
    {"medianOfNans", [](In in) { return isNan(median(in("nans")).values); }},
    {"cumsum", [](In in) { return cumsum(in("cube"), 1); }},
    {"cumprod", [](In in) { return cumprod(in("zeros")); }},
    {"cumprodDown", [](In in) { return cumprod(in("ties"), 0); }},
    {"cumprodIntegers", [](In in) { return cumprod(in("picks") + 1); }},
    {"cummax", [](In in) { return cummax(in("ties")).values; }},
    {"cummaxIndices", [](In in) { return cummax(in("nans")).indices; }},
    {"cummin", [](In in) { return cummin(in("ties"), 0).values; }},
    {"logCumSumExp", [](In in) { return logCumSumExp(in("cube")); }},
    {"logCumSumExpWide", [](In in) { return logCumSumExp(in("a") * 100, 0); }},
    {"logCumSumExpOfNans", [](In in) { return stopGradient(logCumSumExp(in("nans"))); }},
    {"linearRecurrence", [](In in) { return linearRecurrence(in("a"), in("p"), 0); }},
    {"prod", [](In in) { return prod(in("zeros"), 1); }},
    {"prodOfMany", [](In in) { return prod(flatten(1 + in("line") / 16)); }},
    {"prodOfAll", [](In in) { return prod(in("a")); }},
};

TEST_AGAINST_PYTORCH(Order, "order", kCases, Bound::perTensor)

} // namespace
} // namespace ingot::test
