// Differences of nearly equal numbers, where one rounding out of place becomes the whole result.

#include "tests/conformance/oracle.h"
#include "tests/support/expectations.h"

#include <cmath>

namespace ingot::test {
namespace {

TEST(Cancellation, EqualProductsCancelHoweverTheyAreWritten) {
  Experiment e;
  const Tensor a = e.input({2, 2}, Values(4, 0.1F));
  const auto b = [&] { return e.input({2, 2}, Values(4, 0.1F)); };
  const auto squared = [&] { return square(b()); };
  const Tensor stored = e.input({2, 2}, Values(4, 0.1F * 0.1F));
  e.observe(stopGradient(
      concat({sqrt(a * a - squared()), -squared() + squared(), -b() * b() + squared(),
              squared() - transpose(squared()), squared() - square(e.input({}, {0.1F})),
              squared() - stored, squared() - (0.1F * 0.1F), b() * 0.1 - b() * 0.1,
              (squared() + b()) - (stored + b())},
             0)));
  expectOnBoth(e, [](const Observation& seen) { EXPECT_EQ(seen.at("output/0"), Values(36, 0)); });
}

TEST(Cancellation, AScaledMaximumCancelsItsElement) {
  Experiment e;
  const Tensor x = e.input({3}, {0.3F, -1.7F, 2.9F});
  const Tensor s = e.input({}, {1.7e10F});
  e.observe(stopGradient(exp(x * s - max(x) * s)));
  e.observe(stopGradient(exp(x * 1.7e10 - max(x) * 1.7e10)));
  expectOnBoth(e, [](const Observation& seen) {
    EXPECT_EQ(seen.at("output/0"), (Values{0, 0, 1}));
    EXPECT_EQ(seen.at("output/1"), (Values{0, 0, 1}));
  });
}

TEST(Cancellation, AnExplicitFmaRoundsOnce) {
  Experiment e;
  const Tensor x = e.input({2}, {0.1F, 1 + 0x1p-12F});
  e.observe(fma(x, x, -(x * x)));
  // The second product is a tie, which the addend breaks though a double cannot hold their sum.
  e.observe(fma(x, x, 0x1p-80));
  expectOnBoth(e, [](const Observation& seen) {
    EXPECT_EQ(seen.at("output/0"), (Values{std::fma(0.1F, 0.1F, -(0.1F * 0.1F)), 0x1p-24F}));
    EXPECT_EQ(seen.at("output/1")[1], 1 + 0x1p-11F + 0x1p-23F);
  });
}

std::vector<double> standardized(const Values& x) {
  constexpr double kEpsilon = 1e-5;
  const auto count = static_cast<double>(x.size());
  double mean = 0;
  for (const double value : x)
    mean += value;
  mean /= count;
  double variance = 0;
  for (const double value : x)
    variance += (value - mean) * (value - mean) / count;
  std::vector<double> y;
  for (const double value : x)
    y.push_back((value - mean) / std::sqrt(variance + kEpsilon));
  return y;
}

TEST(Cancellation, NormsKeepASpreadFarBelowTheMean) {
  constexpr int64_t kCount = 768;
  std::vector<Values> rows = {Values(kCount, 1000.1F), Values(kCount, -3.3e12F),
                              Values(kCount, 1e6F)};
  // Neighbouring floats, so that the mean is none.
  for (int64_t i = 0; i < kCount; i += 3)
    rows.back()[i] = std::nextafter(1e6F, 2e6F);
  Experiment e;
  for (const Values& row : rows) {
    const Tensor x = e.input({kCount}, row);
    e.observe(stopGradient(nn::layerNorm(e.scope(), x)));
    e.observe(stopGradient(nn::batchNorm(e.scope(), reshape(x, {-1, 1}))));
    e.observe(stopGradient(nn::groupNorm(e.scope(), reshape(x, {1, -1, 4}), 1)));
  }
  expectOnBoth(e, [&](const Observation& seen) {
    for (size_t i = 0; i < 3 * rows.size(); ++i)
      EXPECT_TRUE(near(seen.at("output/" + std::to_string(i)), standardized(rows[i / 3]),
                       tolerance(f32, {.terms = kCount})))
          << i;
  });
}

TEST(Cancellation, ChannelNormsAreNotMisledByTheirFirstPositions) {
  constexpr int64_t kCount = 262'144;
  Values values(kCount, 100.1F);
  std::fill_n(values.begin(), 64, 0.0F);
  std::vector<double> expected = standardized(values);
  expected.resize(128);
  ASSERT_NEAR(expected.front(), -63.992, 1e-3);
  Experiment e;
  const Tensor x = e.input({kCount, 1}, values);
  e.observe(stopGradient(slice(nn::batchNorm(e.scope(), x), 0, 0, 128)));
  // Two channels are summed as columns, and one as a row.
  const Tensor grouped = nn::groupNorm(e.scope(), broadcast(x, {1, kCount, 2}), 2);
  e.observe(stopGradient(slice(slice(grouped, 1, 0, 128), 2, 0, 1)));
  expectOnBoth(e, [&](const Observation& seen) {
    for (const char* name : {"output/0", "output/1"})
      EXPECT_TRUE(near(seen.at(name), expected, tolerance(f32, {.terms = kCount}))) << name;
  });
}

} // namespace
} // namespace ingot::test
