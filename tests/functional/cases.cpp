#include "tests/functional/cases.h"

#include "tests/support/fixture.h"

#include <cmath>

namespace ingot::test {
namespace {

testing::AssertionResult agrees(const Values& actual, const Values& expected, Bound bound,
                                DType precision) {
  double largest = 0;
  for (const double value : expected)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  const double relative =
      tolerance(bound == Bound::withProducts ? precision : f32, {.roundings = 8, .terms = 8});
  const auto isClose = [&](double a, double b) {
    const double scale = bound == Bound::perElement ? std::abs(b) : largest;
    return a == b || (std::isnan(a) && std::isnan(b)) ||
           (std::isfinite(b) && std::abs(a - b) <= relative * scale);
  };
  if (std::ranges::equal(actual, expected, isClose))
    return testing::AssertionSuccess();
  const auto [ours, theirs] = std::ranges::mismatch(actual, expected, isClose);
  return testing::AssertionFailure()
         << "element " << ours - actual.begin() << " is " << *ours << ", not " << *theirs;
}

std::string below(const std::string& folder, const std::string& name) {
  return folder + "/" + name;
}

Values upstreamOf(const Tensor& y) {
  Values upstream(elementCount(y.shape()));
  for (size_t i = 0; i < upstream.size(); ++i)
    upstream[i] = static_cast<float>(std::cos(static_cast<double>(i + 1)));
  return upstream;
}

} // namespace

void expectAsInPyTorch(const std::string& group, const Cases& cases, Bound bound, DType precision) {
  const Fixture fixture("functional_reference");
  ASSERT_EQ(cases.size(), fixture.list(group).size());
  Probe probe;
  for (const auto& [name, function] : cases) {
    std::map<std::string, Tensor> inputs;
    const Tensor y = function([&](const std::string& input) {
      Tensor& x = inputs[input];
      const std::string stored = "inputs/" + input;
      if (x.defined())
        return x;
      if (std::ranges::count(fixture.list("gradients/" + name), input) == 0)
        return x = probe.root().constant(fixture.shape(stored), fixture.read<int32_t>(stored));
      x = (probe.root() / name)
              .parameter(input, fixture.shape(stored), startAt(fixture.read(stored)));
      // Even an input without a gradient is then trained.
      probe.watch("unused/" + below(name, input), x * 0);
      return x;
    });
    ASSERT_EQ(y.shape(), fixture.shape(below(group, name))) << name;
    probe.watch("results/" + name, cast(y, f32), upstreamOf(y));
  }
  probe.run(precision);
  for (const auto& [name, function] : cases) {
    EXPECT_TRUE(
        agrees(probe.value("results/" + name), fixture.read(below(group, name)), bound, precision))
        << name << " in " << toString(precision);
    for (const std::string& input : fixture.list("gradients/" + name)) {
      const std::string path = below(name, input);
      EXPECT_TRUE(agrees(probe.gradient(path), fixture.read("gradients/" + path), bound, precision))
          << "the gradient of " << path << " in " << toString(precision);
    }
  }
}

} // namespace ingot::test
