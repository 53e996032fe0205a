#include "runtime/program/verify_ranks.h"

#include "runtime/base/elements.h"
#include "runtime/base/ordered_route.h"
#include "runtime/program/partition.h"
#include "runtime/program/reader.h"
#include "runtime/program/require.h"

#include <set>
#include <utility>

namespace ingot {

namespace {

using format::CollectiveKind;
using format::Element;

/// Beyond any machine, yet small enough that no product with them overflows.
constexpr uint32_t kMaxRanks = 1U << 20U;
constexpr int64_t kMaxElements = int64_t{1} << 60U;

bool canBeCombined(Element element) { return element == Element::F32 || element == Element::I32; }

void verifyGroup(const format::Program& program, const format::RankGroup* group,
                 std::string_view name = {}) {
  const uint64_t span = group ? uint64_t{group->stride()} * group->size() : 0;
  require(span > 0 && program.ranks() % span == 0, "a group does not divide its ranks", name);
}

void verifySplits(const format::Program& program, const format::Partition& partition,
                  std::string_view name) {
  std::set<uint32_t> axes;
  for (const format::Split* split : items(partition.splits())) {
    verifyGroup(program, split->group(), name);
    require(split->axis() < items(partition.shape()).size() && axes.insert(split->axis()).second,
            "a split has a wrong axis", name);
    int64_t rest = partition.shape()->Get(split->axis());
    for (const int64_t length : items(split->segments())) {
      require(length >= 0 && length <= rest, "a split's segments exceed their axis", name);
      rest -= length;
    }
    require(rest == 0, "a split's segments fall short of their axis", name);
  }
}

void verifyPartition(const format::Program& program, const format::State& state) {
  const format::Partition& partition = *state.partition();
  const std::string_view name = text(state.tensor()->name());
  int64_t elements = 1;
  for (const int64_t size : items(partition.shape()))
    require(size >= 0 && !__builtin_mul_overflow(elements, size, &elements) &&
                elements <= kMaxElements,
            "a partition has an impossible shape", name);
  verifySplits(program, partition, name);

  const int64_t row = elementCount(splitShape(partition));
  const int64_t held = elementCount(shapeOf(state.tensor()->shape()));
  if (const format::RankGroup* shards = partition.shards()) {
    verifyGroup(program, shards, name);
    int64_t padded = 0;
    require(!__builtin_mul_overflow(held, shards->size(), &padded) && padded >= row,
            "a state's shards fall short of its whole", name);
  } else {
    require(held == row, "a state does not fit its partition", name);
  }
  if (partition.summed()) {
    verifyGroup(program, partition.summed(), name);
    require(canBeCombined(state.tensor()->element()), "a summed state has a wrong type", name);
  }
}

bool areApart(const format::Buffer& a, const format::Buffer& b) {
  return a.size() == 0 || a.offset() + a.size() <= b.offset() ||
         b.offset() + b.size() <= a.offset();
}

void verifyOrder(const format::Program& program, const format::Collective& collective) {
  const format::Order& order = *collective.order();
  require(collective.kind() == CollectiveKind::ReduceScatter &&
              collective.reducer() == format::Reducer::Sum,
          "a collective that is no sum of parts has an order");
  require(order.node_size() > 0 && collective.group()->size() % order.node_size() == 0,
          "an ordered sum's nodes do not divide its group");
  const format::Space& space = *program.spaces()->Get(0);
  const uint64_t staging = space.device() == format::DeviceKind::Cuda
                               ? space.staging_bytes()
                               : cpuStagingBytes(program.ranks());
  const OrderedRoute route = {order.node_size(), static_cast<int64_t>(order.piece_bytes())};
  require(route.pieceBytes > 0 && route.pieceBytes % kPieceAlignment == 0 &&
              order.piece_bytes() <= staging && std::cmp_less_equal(route.stagingBytes(), staging),
          "an ordered sum's pieces do not fit the staging");
  const auto& transfers = items(collective.transfers());
  require(items(order.starts()).size() == transfers.size(), "an ordered sum lacks a start");
  uint64_t pieces = 0;
  for (uint32_t index = 0; index < transfers.size(); ++index) {
    const format::Buffer& start = *order.starts()->Get(index);
    const format::Buffer& to = transfers[index]->to();
    require(start.size() == to.size() && start.offset() % sizeof(float) == 0 && areApart(start, to),
            "an ordered sum's start does not fit its result");
    pieces += transfers[index]->from().size() / order.piece_bytes();
    require(pieces <= kMostPieces, "an ordered sum has too many pieces");
  }
}

void verifyCollective(const format::Program& program, const format::Collective& collective) {
  const CollectiveKind kind = collective.kind();
  require(kind <= CollectiveKind::MAX && collective.reducer() <= format::Reducer::MAX &&
              collective.element() <= Element::MAX,
          "a collective is unknown");
  require(kind < CollectiveKind::ReduceScatter || canBeCombined(collective.element()),
          "a reduction has a wrong type");
  verifyGroup(program, collective.group());
  const uint64_t members = collective.group()->size();
  const uint64_t size = elementSize(dtypeOf(collective.element()));
  const bool fromHasParts =
      kind == CollectiveKind::AllToAll || kind == CollectiveKind::ReduceScatter;
  const bool toHasParts = kind == CollectiveKind::AllToAll || kind == CollectiveKind::AllGather;
  const uint64_t fromParts = fromHasParts ? members : 1;
  const uint64_t toParts = toHasParts ? members : 1;

  for (const format::Transfer* transfer : items(collective.transfers())) {
    const format::Buffer& from = transfer->from();
    const format::Buffer& to = transfer->to();
    require(from.size() % (fromParts * size) == 0 && to.size() % toParts == 0 &&
                from.size() / fromParts == to.size() / toParts,
            "a collective's buffers do not fit each other");
    require(from.offset() % size == 0 && to.offset() % size == 0,
            "a collective's buffer is misaligned");
    require(areApart(from, to), "a collective's buffers overlap");
  }
  if (collective.order())
    verifyOrder(program, collective);
}

bool isOnItsStream(const format::Program& program, const format::Command& command) {
  const uint32_t stream = command.stream();
  if (command.action_as_Collective())
    return stream == format::kCollectiveStream;
  if (command.action_as_Copy())
    return stream == format::kToHostStream || stream == format::kToDeviceStream;
  const bool isHosts = command.device() != program.spaces()->Get(0)->device();
  return stream == (isHosts ? format::kHostStream : format::kComputeStream);
}

void verifyStreams(const format::Program& program, const format::Entry& entry) {
  const auto& commands = items(entry.commands());
  for (uint32_t index = 0; index < commands.size(); ++index) {
    const format::Command& command = *commands[index];
    const format::Collective* collective = command.action_as_Collective();
    require(isOnItsStream(program, command), "a command is on a wrong stream", text(entry.name()));
    for (const uint32_t earlier : items(command.after()))
      require(earlier < index, "a command waits for a later one", text(entry.name()));
    if (collective)
      verifyCollective(program, *collective);
  }
}

} // namespace

void verifyRanks(const format::Program& program) {
  require(program.ranks() > 0 && program.ranks() <= kMaxRanks, "its ranks are impossibly many");
  if (program.data_ranks())
    verifyGroup(program, program.data_ranks());
  for (const format::State* state : items(program.states())) {
    if (state->partition())
      verifyPartition(program, *state);
  }
  for (const format::Entry* entry : items(program.entries()))
    verifyStreams(program, *entry);
}

} // namespace ingot
