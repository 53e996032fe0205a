#include "tests/functional/cases.h"

#include <cmath>

namespace ingot::test {
namespace {

const Cases kCases = {
    {"argmax", [](In in) { return argmax(in("ties"), -1); }},
    {"argmin", [](In in) { return argmin(in("ties"), keep(0)); }},
    {"argmaxOfAll", [](In in) { return argmax(in("cube")); }},
    {"argminOfNans", [](In in) { return argmin(in("nans"), -1); }},
    {"any", [](In in) { return any(in("ties"), 1); }},
    {"all", [](In in) { return all(in("ties"), 1); }},
    {"variance", [](In in) { return variance(in("cube") + 1000, {0, 2}); }},
    {"standardDeviation", [](In in) { return standardDeviation(in("ties"), 1, 0); }},
    {"norm2", [](In in) { return vectorNorm(in("ties"), 1); }},
    {"norm0", [](In in) { return vectorNorm(in("ties"), 1, 0); }},
    {"norm1", [](In in) { return vectorNorm(in("ties"), {}, 1); }},
    {"norm3", [](In in) { return vectorNorm(in("ties"), 1, 3); }},
    {"normInfinity", [](In in) { return vectorNorm(in("ties"), 1, INFINITY); }},
    {"normalize", [](In in) { return normalize(in("cube"), 1); }},
    {"cosineSimilarity", [](In in) { return cosineSimilarity(in("a"), in("row")); }},
    {"cdist", [](In in) { return cdist(in("a"), concat({in("a"), in("b")}, 0)); }},
};

TEST_AGAINST_PYTORCH(Reductions, "reductions", kCases, Bound::perTensor)

} // namespace
} // namespace ingot::test
