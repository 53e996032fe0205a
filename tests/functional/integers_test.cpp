#include "tests/functional/cases.h"

namespace ingot::test {
namespace {

const Cases kCases = {
    {"quotient", [](In in) { return quotient(unsqueeze(in("ints"), 1), in("divisors")); }},
    {"floorDivideIntegers",
     [](In in) { return floorDivide(unsqueeze(in("ints"), 1), in("divisors")); }},
    {"remainderIntegers",
     [](In in) { return remainder(unsqueeze(in("ints"), 1), in("divisors")); }},
    {"fmodIntegers", [](In in) { return fmod(in("ints"), -7); }},
    {"floorDivide", [](In in) { return floorDivide(in("x"), in("y")); }},
    {"remainder", [](In in) { return remainder(in("x"), in("y")); }},
    {"fmod", [](In in) { return fmod(in("x"), in("y")); }},
    {"bitwiseAnd", [](In in) { return unsqueeze(in("ints"), 1) & in("divisors"); }},
    {"bitwiseOr", [](In in) { return in("ints") | 12; }},
    {"bitwiseXor", [](In in) { return ~unsqueeze(in("ints"), 1) ^ in("divisors"); }},
    {"logicalXor", [](In in) { return ~(in("a") > 0) ^ (in("b") > 0); }},
    {"shiftLeft", [](In in) { return shiftLeft(unsqueeze(in("ints"), 1), in("counts")); }},
    {"shiftRight", [](In in) { return shiftRight(unsqueeze(in("ints"), 1), in("counts")); }},
};

TEST_AGAINST_PYTORCH(Integers, "integers", kCases, Bound::perElement)

TEST(Integers, NoDivisorTraps) {
  Graph g;
  const Tensor a = g.input("a", i32, {2});
  const Tensor b = g.input("b", i32, {2});
  g.output("quotient", quotient(a, b));
  g.output("remainder", remainder(a, b));
  const Ids dividends = {5, INT32_MIN};
  const Ids divisors = {0, -1};
  const Outputs results =
      Trainer(compile(g, onTestDevice())).predict({{"a", dividends}, {"b", divisors}});
  EXPECT_EQ(results.integers("quotient"), (Ids{0, INT32_MIN}));
  EXPECT_EQ(results.integers("remainder"), (Ids{5, 0}));
}

} // namespace
} // namespace ingot::test
