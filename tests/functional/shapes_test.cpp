#include "tests/functional/cases.h"

namespace ingot::test {
namespace {

const Cases kCases = {
    {"axes", [](In in) { return squeeze(flatten(unsqueeze(moveAxis(in("cube"), 0, -1), 1), -2)); }},
    {"select", [](In in) { return select(in("cube"), 1, -1); }},
    {"sliceInSteps",
     [](In in) { return concat({slice(in("x"), 0, 1, 14, 3), slice(in("x"), 0, 2, 17, 7)}, 0); }},
    {"sliceScatter", [](In in) { return sliceScatter(in("x"), in("row"), 0, 3); }},
    {"sliceScatterInSteps", [](In in) { return sliceScatter(in("x"), in("row"), 0, 1, 5); }},
    {"stack", [](In in) { return stack(unbind(in("cube"), 1), -1); }},
    {"chunk", [](In in) { return chunk(in("cube"), 4, -1).back(); }},
    {"unfold", [](In in) { return unfold(in("cube"), 1, 2, 1); }},
    {"asStrided", [](In in) { return asStrided(in("cube"), {3, 2, 4}, {7, 0, 2}, 1); }},
    {"repeat", [](In in) { return repeat(in("a"), {2, 1, 3}); }},
    {"repeatInterleave", [](In in) { return repeatInterleave(in("a"), 2, 0); }},
    {"flip", [](In in) { return flip(in("cube"), {0, 2}); }},
    {"roll", [](In in) { return roll(roll(in("cube"), -7, 2), 1, 1); }},
    {"padReflect", [](In in) { return pad(in("cube"), -1, 4, 2, PadMode::reflect); }},
    {"padReplicate", [](In in) { return pad(in("cube"), 1, 1, 4, PadMode::replicate); }},
    {"padCircular", [](In in) { return pad(in("cube"), -1, 5, 2, PadMode::circular); }},
    {"tril", [](In in) { return tril(in("cube"), 1); }},
    {"triu", [](In in) { return triu(in("nans"), -1); }},
    {"diagonal", [](In in) { return diagonal(in("cube"), -3, 2, 1); }},
    {"diagEmbed", [](In in) { return diagEmbed(in("a")); }},
    {"eye", [](In in) { return in("ties") * eye(scopeOf(in("ties")), 4); }},
    {"arange", [](In in) { return in("row") * arange(scopeOf(in("row")), 1, 0, -0.3); }},
    {"linspace", [](In in) { return in("row") * linspace(scopeOf(in("row")), -1, 2.5, 4); }},
};

TEST_AGAINST_PYTORCH(Shapes, "shapes", kCases, Bound::perTensor)

} // namespace
} // namespace ingot::test
