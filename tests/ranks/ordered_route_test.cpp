// The routes of ordered sums, and the bytes that they send between nodes. No rank runs.

#include "runtime/base/durations.h"
#include "runtime/base/ordered_route.h"
#include "runtime/program/reader.h"
#include "runtime/ranks/ordered_sum.h"
#include "runtime/ranks/world.h"

#include <gtest/gtest.h>
#include <ingot/ingot.h>

namespace ingot::test {
namespace {

TEST(OrderedRoute, PassesSumsOnOnlyWhereThatSparesTheNetwork) {
  struct Case {
    int node;
    int64_t stride, size, nodeSize;
  };
  const Case cases[] = {{8, 1, 64, 8},  {8, 2, 32, 4}, {8, 4, 16, 2}, {8, 1, 16, 8},
                        {8, 8, 8, 8},   {8, 16, 4, 4}, // A member has no neighbour in its node.
                        {8, 1, 8, 8},   {8, 2, 2, 2},  // All are neighbours.
                        {8, 4, 4, 4},   {8, 4, 6, 6},  // Pairs on two or three nodes gain nothing.
                        {8, 1, 60, 4},  {6, 1, 64, 2}, // The last node is not full.
                        {8, 3, 24, 24}, {8, 1, 63, 63}};
  for (const auto [node, stride, size, nodeSize] : cases) {
    const Cluster cluster = withUsualRates({.gpu = "h100", .ranksPerNode = node});
    const OrderedRoute route = orderedRoute(cluster, size << 24U, stride, size);
    EXPECT_EQ(route.nodeSize, nodeSize) << size << " ranks, " << stride << " apart";
    EXPECT_LE(route.stagingBytes(), 32_MiB);
  }
  // Through 128 nodes the first piece takes longer than a small tensor does on the direct way.
  const Cluster cluster = withUsualRates({.gpu = "h100"});
  EXPECT_EQ(orderedRoute(cluster, 1_MiB, 1, 1024).nodeSize, 1024);
  EXPECT_EQ(orderedRoute(cluster, 1_GiB, 1, 1024).nodeSize, 8);
}

/// The most bytes of ordered sums that any rank sends out of its node of 8 for a micro-batch.
uint64_t busiestCard(const Program& program) {
  const format::Program& root = rootOf(program);
  const format::Entry& entry = *root.entries()->Get(root.steps()->Get(0)->accumulate());
  std::vector<uint64_t> sent(root.ranks());
  for (const format::Command* command : *entry.commands()) {
    const format::Collective* collective = command->action_as_Collective();
    for (int rank = 0; collective && collective->order() && rank < std::ssize(sent); ++rank) {
      const format::RankGroup& group = *collective->group();
      const auto count = [&](const OrderedRound& round) {
        for (const auto& [bytes, peer] : round.sends)
          sent[rank] += memberOf(group, rank, peer) / 8 == rank / 8 ? 0 : bytes.size();
      };
      forEachRound(*collective, positionIn(group, rank), OwnTerms::inPlace, count);
    }
  }
  return std::ranges::max(sent);
}

TEST(OrderedRoute, ACardCarriesAboutWhatARingsDoes) {
  constexpr double kBytes = 1024 * 1024 * sizeof(float);
  Graph g;
  g.minimize(sum(nn::linear(g.root(), g.input("x", f32, {1, 1024}), 1024, {.bias = false})), SGD{});
  const auto shareWith = [&](int node) {
    const Sharding sharding = {.ranks = 64, .zero = 2, .ranksPerNode = node};
    return static_cast<double>(busiestCard(compile(g, {.sharding = sharding}))) / kBytes;
  };
  // A ring's carries 63/64 of an eighth.
  EXPECT_NEAR(shareWith(8), 9.0 / 64, 1e-3);
  EXPECT_NEAR(shareWith(64), 7.0 / 8, 1e-3);
}

} // namespace
} // namespace ingot::test
