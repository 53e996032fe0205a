#include "tests/functional/cases.h"

#include <algorithm>
#include <cmath>

namespace ingot::test {
namespace {

const Cases kCases = {
    {"isNan", [](In in) { return isNan(in("odd")); }},
    {"isInf", [](In in) { return isInf(in("odd")); }},
    {"isFinite", [](In in) { return isFinite(in("odd")); }},
    {"sign", [](In in) { return sign(in("odd")); }},
    {"ceil", [](In in) { return ceil(in("x")); }},
    {"trunc", [](In in) { return trunc(in("x")); }},
    {"round", [](In in) { return round(in("x")); }},
    {"copySign", [](In in) { return copySign(in("x"), in("y")); }},
    {"clamp", [](In in) { return clamp(in("x"), in("y"), 2.5); }},
    {"lerp", [](In in) { return lerp(in("a"), in("b"), in("p")); }},
    {"nanToNum", [](In in) { return nanToNum(in("odd"), 7); }},
    {"expm1", [](In in) { return expm1(in("x")); }},
    {"log1p", [](In in) { return log1p(in("unit")); }},
    {"exp2", [](In in) { return exp2(in("x")); }},
    {"log2", [](In in) { return log2(in("positive")); }},
    {"log10", [](In in) { return log10(in("positive")); }},
    {"pow", [](In in) { return pow(abs(in("x")), in("y")); }},
    {"powAtEdges", [](In in) { return pow(in("base"), in("power")); }},
    {"powOfNumber", [](In in) { return pow(1.5, in("x")); }},
    {"logAddExp", [](In in) { return logAddExp(in("x"), in("y")); }},
    {"xlogy", [](In in) { return xlogy(in("x"), abs(in("y"))); }},
    {"logit", [](In in) { return logit(in("p")); }},
    {"tan", [](In in) { return tan(in("x")); }},
    {"asin", [](In in) { return asin(in("unit")); }},
    {"acos", [](In in) { return acos(in("unit")); }},
    {"atan2", [](In in) { return atan2(in("x"), in("y")); }},
    {"atan2AtEdges",
     [](In in) { return stopGradient(atan2(reshape(in("odd"), {-1, 1}), in("odd"))); }},
    {"hypot", [](In in) { return hypot(in("x"), in("y")); }},
    {"sinh", [](In in) { return sinh(in("x")); }},
    {"cosh", [](In in) { return cosh(in("x")); }},
    {"asinh", [](In in) { return asinh(in("x")); }},
    {"acosh", [](In in) { return acosh(in("positive")); }},
    {"atanh", [](In in) { return atanh(in("unit")); }},
    {"logSigmoid", [](In in) { return logSigmoid(in("x")); }},
    {"leakyRelu", [](In in) { return leakyRelu(in("x")); }},
    {"prelu", [](In in) { return leakyRelu(in("a"), in("row")); }},
    {"elu", [](In in) { return elu(in("x"), 0.5); }},
    {"selu", [](In in) { return selu(in("x")); }},
    {"hardTanh", [](In in) { return hardTanh(in("x")); }},
    {"hardSigmoid", [](In in) { return hardSigmoid(in("x")); }},
    {"hardSwish", [](In in) { return hardSwish(in("x")); }},
    {"mish", [](In in) { return mish(in("x")); }},
    {"softSign", [](In in) { return softSign(in("x")); }},
    {"glu", [](In in) { return glu(in("a")); }},
};

TEST_AGAINST_PYTORCH(Elementwise, "elementwise", kCases, Bound::perElement)

TEST(Elementwise, NameThemselvesInErrors) {
  Graph g;
  const Tensor x = g.input("x", f32, {2, 3});
  const Tensor ids = g.input("ids", i32, {2, 3});
  EXPECT_TRUE(mentions(errorOf([&] { log1p(ids); }), {__FILE__, "log1p needs an f32", "i32"}));
  EXPECT_TRUE(mentions(errorOf([&] { atan2(x, transpose(x)); }), {__FILE__, "atan2", "[3,2]"}));
  EXPECT_TRUE(mentions(errorOf([&] { pow(x, ids); }), {"pow needs tensors of one type"}));
  EXPECT_TRUE(mentions(errorOf([&] { glu(x); }), {"glu needs an even size"}));
}

} // namespace
} // namespace ingot::test

// Outside the namespace, as a program is.
TEST(Elementwise, LeaveCallsOnNumbersToTheStandardLibrary) {
  using namespace ingot;
  using namespace std;
  vector ids = {3, 1, 2};
  sort(ids.begin(), ids.end()); // NOLINT(modernize-use-ranges): the call under test.
  EXPECT_EQ(ids, (vector{1, 2, 3}));
  EXPECT_EQ(pow(2, 3) + hypot(3, 4.0F) + fmod(7, 4) + remainder(5, 3) + round(2.5), 18);
  EXPECT_EQ(lerp(1, 3, 0.5) + clamp(5, 0, 2) + atan2(0, 1) + (~5 ^ -1), 9);
}
