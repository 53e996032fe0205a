#include "ir/interpreter/array.h"
#include "ir/layout.h"

#include <gtest/gtest.h>

#include <random>

namespace ingot::ir {
namespace {

std::vector<int64_t> positionsOf(const Layout& layout) {
  std::vector<int64_t> positions;
  forEachIndex(layout.sizes, [&](const Dims& index) {
    positions.push_back(layout.offset);
    for (auto [i, stride] : llvm::zip(index, layout.strides))
      positions.back() += i * stride;
  });
  return positions;
}

Layout randomLayout(std::mt19937& random, int64_t greatestSize) {
  Dims sizes;
  Dims strides;
  for (auto rank = random() % 4; rank > 0; --rank) {
    sizes.push_back(1 + random() % greatestSize);
    strides.push_back(random() % 9);
  }
  return {sizes, strides, static_cast<int64_t>(random() % 5)};
}

TEST(Layout, ACompositionMapsEveryPointAsTheTwoMapsDo) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): the cases must repeat.
  int composed = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    const Layout view = randomLayout(random, 6);
    const Layout at = randomLayout(random, 3);
    const std::optional<Layout> both =
        at.last() < product(view.sizes) ? at.through(view) : std::nullopt;
    if (!both)
      continue;
    ++composed;
    const std::vector<int64_t> inView = positionsOf(view);
    std::vector<int64_t> expected = positionsOf(at);
    for (int64_t& position : expected)
      position = inView[position];
    ASSERT_EQ(positionsOf(*both), expected);
  }
  EXPECT_GT(composed, 2000);
}

TEST(Layout, ABroadcastComposesOnlyWithSpacesThatKeepItsAxesApart) {
  const Layout bias({4, 5, 3}, {0, 0, 1});
  EXPECT_EQ(Layout::dense({20, 3}).through(bias), Layout({20, 3}, {0, 1}));
  EXPECT_EQ(Layout::dense({4, 15}).through(bias), std::nullopt);
}

} // namespace
} // namespace ingot::ir
