#include "runtime/program/verify_ranks.h"

#include "runtime/base/elements.h"
#include "runtime/program/partition.h"
#include "runtime/program/reader.h"
#include "runtime/program/require.h"

#include <set>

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
    require(from.size() == 0 || from.offset() + from.size() <= to.offset() ||
                to.offset() + to.size() <= from.offset(),
            "a collective's buffers overlap");
  }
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
