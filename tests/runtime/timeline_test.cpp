// The timeline's core, on tables and rates with round numbers.

#include "runtime/base/durations.h"
#include "runtime/base/lanes.h"
#include "runtime/base/playback.h"

#include <gmock/gmock.h>
#include <ingot/error.h>

#include <limits>
#include <map>
#include <set>

namespace ingot::test {
namespace {

/// A training step's table, with a message between each two chunks in either pass.
struct Pipeline {
  Pipeline(int stages, int chunks, bool splitsBackward)
      : table(trainingTimetable(stages, chunks, splitsBackward)) {
    const int turns = splitsBackward ? 3 : 2;
    for (int chunk = 0; chunk < stages * chunks; ++chunk) {
      // A stage takes 3 s for a micro-batch, of which the forward pass takes a third.
      for (int turn = 0; turn < turns; ++turn)
        tasks.push_back((turn == 1 && !splitsBackward ? 2.0 : 1.0) / chunks);
      if (chunk == 0)
        continue;
      table.messages.push_back({(chunk - 1) * turns, chunk * turns});
      table.messages.push_back({(chunk * turns) + 1, ((chunk - 1) * turns) + 1});
    }
    messages.resize(table.messages.size());
  }

  double seconds(int microBatches, const PlaybackObserver& observe = {}) const {
    return play(table, microBatches, tasks, messages, observe);
  }
  double idleShare(int microBatches) const {
    return (seconds(microBatches) / (3 * microBatches)) - 1;
  }

  Timetable table;
  std::vector<double> tasks, messages;
};

TEST(Playback, EqualStagesIdleAsTheFormulaSays) {
  for (const int stages : {1, 2, 3, 4, 8, 9}) {
    for (const int groups : {1, 2, 5, 64}) {
      const int count = groups * stages;
      const double share = (stages - 1.0) / count;
      SCOPED_TRACE(testing::Message() << stages << " stages, " << count << " micro-batches");
      EXPECT_NEAR(Pipeline(stages, 1, false).idleShare(count), share, 1e-9);
      EXPECT_NEAR(Pipeline(stages, 1, true).idleShare(count), share / 3, 1e-9);
      for (const int chunks : {2, 3, 7})
        EXPECT_NEAR(Pipeline(stages, chunks, false).idleShare(count), share / chunks, 1e-9);
    }
    for (const int count : {1, 7, 1001})
      EXPECT_NEAR(Pipeline(stages, 1, false).idleShare(count), (stages - 1.0) / count, 1e-9);
  }
}

TEST(Playback, AStagesLinksToItsNeighboursHaveLanesOfTheirOwn) {
  for (int stages = 3; stages < 10; ++stages) {
    for (int stage = 0; stage < stages; ++stage) {
      std::set<int> lanes;
      for (const int peer : {(stage + 1) % stages, (stage + stages - 1) % stages})
        lanes.insert({laneOf(stage, peer, stages), laneOf(peer, stage, stages)});
      EXPECT_THAT(lanes,
                  testing::AllOf(testing::SizeIs(4), testing::Each(testing::Lt(kLanes - 1))));
    }
  }
  EXPECT_NE(laneOf(0, 1, 2), laneOf(1, 0, 2));
}

TEST(Playback, TheSlowestStageSetsThePace) {
  Pipeline pipeline(4, 1, false);
  pipeline.tasks[4] += 2;
  EXPECT_NEAR(pipeline.seconds(200) - pipeline.seconds(100), 100 * 5, 1e-6);
}

TEST(Playback, AMessageWaitsForItsReceiverAndForTheLink) {
  Timetable table = {.stages = 2,
                     .tasks = {{.stage = 0}, {.stage = 1, .chunk = 1, .tick = 1}},
                     .messages = {{0, 1}}};
  const auto seconds = [&](std::vector<double> tasks, std::vector<double> messages) {
    return play(table, 10, tasks, messages);
  };
  // The receiver comes to each message after its task for the one before.
  EXPECT_EQ(seconds({1, 1}, {3}), 1 + (10 * (3 + 1)));
  // A tick later, it works while the next one travels.
  table.tasks[1].tick = 2;
  EXPECT_EQ(seconds({1, 1}, {0.5}), 1 + 0.5 + 10);
  EXPECT_EQ(seconds({1, 0}, {3}), 1 + (10 * 3));
  table.messages.push_back({0, 1});
  EXPECT_EQ(seconds({1, 0}, {3, 2}), 1 + (10 * 5));
}

TEST(Playback, FollowsEachStagesActionsAndExtrapolatesTheSame) {
  for (const auto& [chunks, splitsBackward] : {std::pair(1, false), {3, false}, {1, true}}) {
    Pipeline pipeline(4, chunks, splitsBackward);
    for (size_t task = 0; task < pipeline.tasks.size(); ++task)
      pipeline.tasks[task] *= 1 + (0.05 * static_cast<double>(task * 7 % 5));
    std::ranges::fill(pipeline.messages, 0.1);
    constexpr int kCount = 1003;
    using Runs = std::vector<std::pair<int, int>>;
    std::map<int, Runs> played;
    const double whole =
        pipeline.seconds(kCount, [&](int stage, const auto& action, double, double) {
          if (action.kind == Timetable::Action::Kind::run)
            played[stage].emplace_back(action.index, action.microBatch);
        });
    EXPECT_NEAR(pipeline.seconds(kCount) / whole, 1, 1e-3);
    for (int stage = 0; stage < 4; ++stage) {
      Runs listed;
      for (const Timetable::Action& action : pipeline.table.actionsOf(stage, kCount)) {
        if (action.kind == Timetable::Action::Kind::run)
          listed.emplace_back(action.index, action.microBatch);
      }
      EXPECT_TRUE(played[stage] == listed) << stage;
    }
  }
}

/// A gigabyte takes 10 ms within a node of 8, and 100 ms between nodes.
Cluster roundCluster(const char* gpu) {
  return withUsualRates({.gpu = gpu,
                         .halfRate = 100,
                         .memoryBandwidth = 1000,
                         .launchLatency = 1e-9,
                         .ranksPerNode = 8,
                         .withinNode = {100, 1e-9},
                         .betweenNodes = {10, 1e-9}});
}

TEST(Durations, ARingUsesEveryCardOfANodeAndAnAllToAllOnlyItsOwn) {
  const auto milliseconds = [](ExchangeKind kind, int stride, int size, const char* gpu = "h100") {
    return 1e3 * collectiveSeconds(roundCluster(gpu), kind, 1e9, stride, size);
  };
  using enum ExchangeKind;
  EXPECT_NEAR(milliseconds(allGather, 1, 8), 10.0 * 7 / 8, 1e-6);
  EXPECT_NEAR(milliseconds(allReduce, 2, 4), 2 * 10.0 * 3 / 4, 1e-6);
  EXPECT_NEAR(milliseconds(reduceScatter, 1, 64), 100.0 * 63 / 64 / 8, 1e-6);
  EXPECT_NEAR(milliseconds(reduceScatter, 8, 8), 100.0 * 7 / 8, 1e-6);
  EXPECT_NEAR(milliseconds(allToAll, 1, 64), 100.0 * 56 / 64, 1e-6);
  EXPECT_NEAR(milliseconds(allGather, 1, 64, ""), 100.0 * 56 / 64, 1e-6);
  // The second group of six lies across two nodes.
  EXPECT_NEAR(milliseconds(allToAll, 1, 6), 100.0 * 3 / 6, 1e-6);
}

TEST(Durations, AMessageTakesTheLinkOfItsFurthestPair) {
  Cluster cluster = roundCluster("h100");
  cluster.betweenNodes.latency = 500;
  EXPECT_NEAR(messageSeconds(cluster, 1e9, 0, 4, 4), 0.01, 1e-9);
  EXPECT_NEAR(messageSeconds(cluster, 1e9, 8, 4, 4), 0.1005, 1e-9);
  EXPECT_NEAR(messageSeconds(cluster, 1e9, 3, 6, 3), 0.1005, 1e-9);
}

TEST(Durations, AGpusKernelTakesTheLongerOfItsTwoTimes) {
  const Cluster gpu = roundCluster("h100");
  EXPECT_NEAR(kernelSeconds(gpu, RateKind::half, 1e14, 1e11), 1, 1e-9);
  EXPECT_NEAR(kernelSeconds(gpu, RateKind::fp8, 1e14, 1e11), 0.5, 1e-9);
  EXPECT_NEAR(kernelSeconds(gpu, RateKind::half, 1e14, 3e12), 3, 1e-9);
  EXPECT_NEAR(kernelSeconds(roundCluster(""), RateKind::half, 1e14, 3e12), 4, 1e-9);
}

TEST(Durations, ImpossibleClustersAreRefused) {
  EXPECT_THROW(withUsualRates({.gpu = "h1000"}), InputError);
  EXPECT_THROW(withUsualRates({.halfRate = -1}), InputError);
  EXPECT_THROW(withUsualRates({.ranksPerNode = -8}), InputError);
  EXPECT_THROW(
      withUsualRates({.withinNode = {.latency = std::numeric_limits<double>::quiet_NaN()}}),
      InputError);
}

} // namespace
} // namespace ingot::test
