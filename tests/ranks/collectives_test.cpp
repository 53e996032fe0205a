// Collectives and partitioned state, in programs built by hand.

#include "tests/ranks/collective_case.h"
#include "tests/ranks/launch.h"
#include "tests/ranks/toy_ranks.h"
#include "tests/runtime/refusal.h"
#include "tests/support/device.h"

#include <ingot/trainer.h>

#include <numeric>

namespace ingot::test {
namespace {

using format::CollectiveKind;
using format::Element;
using format::RankGroup;
using format::Reducer;
using testing::ElementsAre;

void check(const CollectiveCase& item) {
  EXPECT_TRUE(item.passes(isOnGpu()))
      << format::EnumNameCollectiveKind(item.kind) << " in groups of " << item.group.size() << ", "
      << item.group.stride() << " apart";
}

TEST(Collectives, EveryKindInEveryGroup) {
  if (ranOnRanks({6}))
    return;
  for (const RankGroup group :
       {RankGroup(1, 6), RankGroup(1, 2), RankGroup(2, 3), RankGroup(3, 1)}) {
    for (const CollectiveKind kind : format::EnumValuesCollectiveKind())
      check({kind, group, {1, 0, 7, 4099}});
  }
  for (const Reducer reducer : format::EnumValuesReducer()) {
    check({CollectiveKind::AllReduce, {1, 6}, {5, 4099}, Element::I32, reducer});
    check({CollectiveKind::ReduceScatter, {3, 2}, {5}, Element::F32, reducer});
  }
}

TEST(Collectives, OrderedSumsAddInOrderOnEveryRoute) {
  if (ranOnRanks({6}))
    return;
  const std::pair<RankGroup, OrderedRoute> routes[] = {
      {{1, 6}, {6, 4096}}, {{1, 6}, {3, 1024}}, {{1, 6}, {2, 1600}}, {{1, 6}, {2, 16384}},
      {{1, 6}, {1, 4096}}, {{2, 3}, {1, 2048}}, {{3, 1}, {1, 2048}}};
  for (const auto& [group, route] : routes) {
    SCOPED_TRACE(testing::Message() << "nodes of " << route.nodeSize);
    check({.kind = CollectiveKind::ReduceScatter,
           .group = group,
           .parts = {1, 0, 7, 1099},
           .route = route});
  }
  check({CollectiveKind::ReduceScatter,
         {1, 6},
         {5, 1},
         Element::I32,
         Reducer::Sum,
         OrderedRoute{2, 32}});
}

TEST(Collectives, MalformedOrdersAreRefused) {
  const auto build = [](const std::function<void(format::CollectiveT&)>& damage) {
    ToyBuilder b = builderForAllRanks(isOnGpu());
    b.program.ranks = 4;
    b.state("from", Element::F32, {8}, format::Role::User);
    for (const char* name : {"start", "to"})
      b.state(name, Element::F32, {2}, format::Role::User);
    b.program.predict = b.entry();
    exchange(b.command(), CollectiveKind::ReduceScatter, {1, 4}, {{b["from"], b["to"]}});
    putInOrder(b, {b["start"]}, {2, 16});
    damage(*b.program.entries[0]->commands[0]->action.AsCollective());
    return pack(b.program);
  };
  build([](auto&) {});
  EXPECT_REFUSED("no sum of parts", build([](auto& c) { c.reducer = Reducer::Max; }));
  for (const uint32_t size : {0, 3, 8})
    EXPECT_REFUSED("do not divide its group", build([&](auto& c) { c.order->node_size = size; }));
  for (const uint64_t bytes : {uint64_t{0}, uint64_t{24}, 2_MiB, uint64_t{1} << 62U})
    EXPECT_REFUSED("fit the staging", build([&](auto& c) { c.order->piece_bytes = bytes; }));
  EXPECT_REFUSED("lacks a start", build([](auto& c) { c.order->starts.clear(); }));
  EXPECT_REFUSED("fit its result", build([](auto& c) { c.order->starts = {{0, 0, 4}}; }));
  EXPECT_REFUSED("fit its result", build([](auto& c) { c.order->starts = {c.transfers[0].to()}; }));
  EXPECT_REFUSED("outside its space", build([](auto& c) { c.order->starts = {{0, 4096, 8}}; }));
}

TEST(Collectives, ReductionsOfSeveralRounds) {
  if (ranOnRanks({3}))
    return;
  check({CollectiveKind::ReduceScatter, {1, 3}, {3, 530'001}});
  check({CollectiveKind::AllReduce, {1, 3}, {1'600'001, 3}});
}

TEST(Collectives, SumsOnCpusFlushSubnormals) {
  if (ranOnRanks({2}))
    return;
  constexpr float kLeast = 0x1p-126F;
  ToyBuilder b = builderForAllRanks(/*onGpu=*/false);
  b.state("from", Element::F32, {2}, format::Role::User);
  b.state("to", Element::F32, {2}, format::Role::User);
  b.program.predict = b.entry();
  exchange(b.command(), CollectiveKind::AllReduce, {1, 2}, {{b["from"], b["to"]}});
  Trainer trainer(pack(b.program));
  trainer.set("from", Values{kLeast / 2, thisRank() == 0 ? 1.5F * kLeast : -kLeast});
  trainer.predict({});
  EXPECT_EQ(trainer.get("to"), Values(2, 0));
}

TEST(LongCollectives, MoreThanTwoToThe31Elements) {
  if (ranOnRanks({2}))
    return;
  constexpr int64_t kPart = (int64_t{1} << 31U) + 64;
  ToyBuilder b = builderForAllRanks(isOnGpu());
  // The gather starts in one small state and ends in another, so only those need be looked at.
  b.state("a", Element::Bool, {kPart - 64}, format::Role::User);
  b.state("b", Element::I32, {16}, format::Role::User);
  b.state("c", Element::Bool, {kPart - 64}, format::Role::User);
  b.state("d", Element::I32, {16}, format::Role::User);
  b.state("e", Element::Bool, {kPart - 64}, format::Role::User);
  b.state("f", Element::I32, {16}, format::Role::User);
  b.program.predict = b.entry();
  exchange(b.command(), CollectiveKind::AllGather, {1, 2}, {{{0, 0, kPart}, {0, kPart, 2 * kPart}}},
           Element::Bool);
  Trainer trainer(pack(b.program));
  trainer.set("b", Values(16, static_cast<float>(thisRank() + 1)));
  trainer.predict({});
  EXPECT_EQ(trainer.get("d"), Values(16, 1));
  EXPECT_EQ(trainer.get("f"), Values(16, 2));
}

format::PartitionT& partitionOf(ToyBuilder& b, const Shape& whole) {
  auto& partition = b.program.states.back()->partition = std::make_unique<format::PartitionT>();
  partition->shape = whole;
  return *partition;
}

void split(format::PartitionT& partition, RankGroup group, uint32_t axis, const Shape& segments) {
  format::SplitT& split = append(partition.splits);
  split.group = std::make_unique<RankGroup>(group);
  split.axis = axis;
  split.segments = segments;
}

/// "held" is the same bytes as the partitioned "weight", seen as this rank's own.
Program withWeight(const Shape& whole, const Shape& local,
                   const std::function<void(format::PartitionT&)>& describe) {
  ToyBuilder b = builderForAllRanks(isOnGpu());
  b.state("held", Element::F32, local, format::Role::User);
  b.state("weight", Element::F32, local, format::Role::Parameter);
  *b.program.states[0]->tensor->buffer = b["weight"];
  describe(partitionOf(b, whole));
  return pack(b.program);
}

/// What this rank holds when the whole is 1, 2, 3, ...
Values heldOf(const Program& program) {
  Values whole(elementCount(program.parameters()[0].shape));
  std::iota(whole.begin(), whole.end(), 1.0F);
  Trainer trainer(program);
  trainer.set("weight", whole);
  EXPECT_TRUE(trainer.get("weight") == whole);
  return trainer.get("held");
}

TEST(Partitions, UsersSeeWholeTensors) {
  if (ranOnRanks({4}))
    return;
  const int rank = thisRank();
  const auto shardOver = [](RankGroup group) {
    return [=](format::PartitionT& p) { p.shards = std::make_unique<RankGroup>(group); };
  };
  // Fewer elements than ranks.
  const Program tiny = withWeight({3}, {1}, shardOver({1, 4}));
  EXPECT_THAT(heldOf(tiny), ElementsAre(rank < 3 ? rank + 1 : 0));
  EXPECT_EQ(tiny.plan().parameters, 3);
  EXPECT_TRUE(tiny.layouts()[0].sharded && !tiny.layouts()[0].split);
  EXPECT_REFUSED("which takes 3 values, not 1 (on rank 2)",
                 Trainer(tiny).set("weight", Values(rank == 2 ? 1 : 3)));

  // Two segments of the columns, one of them padded, and then shards.
  const Program fused = withWeight({2, 5}, {4}, [&](format::PartitionT& p) {
    split(p, {1, 2}, 1, {3, 2});
    shardOver({2, 2})(p);
  });
  const std::vector<Values> pieces = {{1, 2, 4, 6}, {3, 0, 5, 8}, {7, 9, 0, 0}, {0, 10, 0, 0}};
  EXPECT_EQ(heldOf(fused), pieces[rank]);
  EXPECT_TRUE(fused.layouts()[0].sharded && fused.layouts()[0].split);

  // Experts along one axis and slices along another.
  const Program experts = withWeight({2, 2, 3}, {1, 2, 2}, [](format::PartitionT& p) {
    split(p, {1, 2}, 2, {3});
    split(p, {2, 2}, 0, {2});
  });
  const std::vector<Values> slices = {{1, 2, 4, 5}, {3, 0, 6, 0}, {7, 8, 10, 11}, {9, 0, 12, 0}};
  EXPECT_EQ(heldOf(experts), slices[rank]);

  // Longer than the range that is moved at a time, which then ends inside a row.
  heldOf(withWeight({1100, 1001}, {1100, 501},
                    [](format::PartitionT& p) { split(p, {2, 2}, 1, {1001}); }));

  const Program terms = withWeight(
      {2}, {2}, [](format::PartitionT& p) { p.summed = std::make_unique<RankGroup>(2, 2); });
  EXPECT_EQ(heldOf(terms), rank < 2 ? Values({1, 2}) : Values({0, 0}));
  Trainer trainer(terms);
  trainer.set("held", Values(2, rank < 2 ? 3 : 40));
  EXPECT_THAT(trainer.get("weight"), ElementsAre(43, 43));
}

TEST(Partitions, MalformedProgramsAreRefused) {
  const auto build = [](const std::function<void(ToyBuilder&)>& damage) {
    ToyBuilder b = builderForAllRanks(isOnGpu());
    b.program.ranks = 4;
    b.state("a", Element::F32, {2}, format::Role::User);
    b.state("b", Element::F32, {8}, format::Role::User);
    b.program.predict = b.entry();
    exchange(b.command(), CollectiveKind::AllGather, {1, 4}, {{b["a"], b["b"]}});
    damage(b);
    return pack(b.program);
  };
  const auto command = [](ToyBuilder& b) { return b.program.entries[0]->commands[0].get(); };
  const auto collective = [&](ToyBuilder& b) { return command(b)->action.AsCollective(); };
  const Program good = build([](ToyBuilder&) {});
  EXPECT_EQ(good.plan().bytesSent, 24);
  EXPECT_REFUSED("the program is for 4 ranks, but the job has 1", Trainer(good));

  EXPECT_REFUSED("ranks are impossibly", build([](ToyBuilder& b) { b.program.ranks = 0; }));
  EXPECT_REFUSED("does not divide", build([](ToyBuilder& b) { b.program.ranks = 6; }));
  EXPECT_REFUSED("does not divide", build([&](ToyBuilder& b) { collective(b)->group.reset(); }));
  EXPECT_REFUSED("control state", build([](ToyBuilder& b) { b.program.rank = 0; }));
  EXPECT_REFUSED("wrong stream", build([&](ToyBuilder& b) { command(b)->stream = 0; }));
  EXPECT_REFUSED("a later one", build([&](ToyBuilder& b) { command(b)->after = {0}; }));
  EXPECT_REFUSED("do not fit",
                 build([&](ToyBuilder& b) { collective(b)->kind = CollectiveKind::AllReduce; }));
  EXPECT_REFUSED("wrong type", build([&](ToyBuilder& b) {
                   collective(b)->kind = CollectiveKind::AllReduce;
                   collective(b)->element = Element::F16;
                 }));
  EXPECT_REFUSED("overlap", build([&](ToyBuilder& b) {
                   collective(b)->transfers = {{{0, 0, 8}, {0, 4, 32}}};
                 }));
  EXPECT_REFUSED("outside its space", build([&](ToyBuilder& b) {
                   collective(b)->transfers = {{{0, 0, 8}, {0, 4096, 32}}};
                 }));
  EXPECT_REFUSED("does not fit its partition", build([](ToyBuilder& b) { partitionOf(b, {9}); }));
  EXPECT_REFUSED("shards fall short", build([](ToyBuilder& b) {
                   partitionOf(b, {17}).shards = std::make_unique<RankGroup>(1, 2);
                 }));
  EXPECT_REFUSED("wrong axis",
                 build([](ToyBuilder& b) { split(partitionOf(b, {16}), {1, 2}, 1, {16}); }));
  EXPECT_REFUSED("segments fall short",
                 build([](ToyBuilder& b) { split(partitionOf(b, {16}), {1, 2}, 0, {15}); }));
}

} // namespace
} // namespace ingot::test
