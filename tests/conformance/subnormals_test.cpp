// f32 arithmetic takes subnormal operands and results as zero, on every device.

#include "tests/conformance/oracle.h"
#include "tests/support/device.h"
#include "tests/support/expectations.h"

#include <bit>
#include <cmath>

namespace ingot::test {
namespace {

constexpr float kLeast = 0x1p-126F;
constexpr float kGreatestSubnormal = kLeast - 0x1p-149F;

TEST(Subnormals, AreZeroAsOperandsAndAsResults) {
  Experiment e;
  const Tensor x = e.input({3}, {kGreatestSubnormal, kLeast, 2 * kLeast});
  const Tensor results[] = {x * 0x1p126, x * 0.5, x / 2, x - 1.5 * kLeast, sqrt(x),
                            cast(x > 0, f32), sum(e.input({2}, {1.5 * kLeast, -kLeast})),
                            // The compiler folds these.
                            e.scope().full({}, kLeast) * 0.5 * 0x1p127,
                            e.scope().full({}, kLeast / 2) * 0x1p127};
  const std::vector<Values> expected = {{0, 1, 2},
                                        {0, 0, kLeast},
                                        {0, 0, kLeast},
                                        {-1.5 * kLeast, 0, 0},
                                        {0, 0x1p-63F, std::sqrt(2 * kLeast)},
                                        {0, 1, 1},
                                        {0},
                                        {0},
                                        {0}};
  for (const Tensor& result : results)
    e.observe(stopGradient(result));
  expectOnBoth(e, [&](const Observation& seen) {
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_EQ(seen.at("output/" + std::to_string(i)), expected[i]) << i;
  });
  const volatile float least = kLeast;
  EXPECT_NE(std::bit_cast<uint32_t>(least / 2), 0) << "the caller's mode has changed";
}

TEST(Subnormals, OfBf16AreZeroButThoseOfF16AreKept) {
  for (const DType precision : {bf16, f16}) {
    Experiment e;
    const Tensor x = e.input({3}, {kGreatestSubnormal, 0x1p-24F, 0x3p-24F});
    e.observe(stopGradient(fp32([&] { return reshape(x, {1, 3}); })));
    const auto check = [](const Observation& seen) {
      EXPECT_EQ(seen.at("output/0"), (Values{0, 0x1p-24F, 0x3p-24F}));
    };
    expectOnBoth(e, check, precision);
  }
}

TEST(Subnormals, AreZeroAfterEachTermOfACpusProduct) {
  if (isOnGpu())
    GTEST_SKIP() << "cuBLASLt has its own rules";
  for (const DType precision : {f32, bf16}) {
    Graph g;
    g.output("y", matmul(g.input("a", f32, {1, 3}), g.input("b", f32, {3, 1})));
    const Values a = {1.5 * kLeast, -kLeast, kLeast};
    const Values b(3, 1);
    Trainer trainer(compile(g, onTestDevice({.precision = precision})));
    EXPECT_EQ(trainer.predict({{"a", a}, {"b", b}}).at("y"), Values{kLeast});
  }
}

// Otherwise it would stay at a few units in the last place, and slow every later step.
TEST(Subnormals, AMomentDecaysToZero) {
  Graph g;
  const Tensor weight = g.root().parameter("weight", {16}, init::zeros());
  const auto rule = [](Update& update) {
    const Tensor moment = update.state("moment");
    update.assign(moment, 0.9 * moment + update.gradient);
    return moment;
  };
  g.minimize(sum(weight * g.input("g", f32, {16})), {.rule = rule});
  std::vector<Offload> offloads(1);
  if (isOnGpu())
    offloads.push_back({.optimizer = true});
  for (const Offload& offload : offloads) {
    Trainer trainer(compile(g, onTestDevice({.offload = offload})));
    const Values first(16, 1.25 * kLeast);
    const Values later(16, 0);
    trainer.step({{"g", first}});
    for (int step = 0; step < 3; ++step)
      trainer.step({{"g", later}});
    EXPECT_EQ(trainer.get("weight"), Values(16, 0.9F * (0.9F * first[0])));
    trainer.step({{"g", later}});
    EXPECT_EQ(trainer.get("weight"), later);
  }
}

} // namespace
} // namespace ingot::test
