#include "tests/ranks/collective_case.h"

#include "runtime/ranks/world.h"
#include "tests/ranks/toy_ranks.h"

#include <ingot/trainer.h>

namespace ingot::test {

namespace {

using format::CollectiveKind;
using format::Reducer;

bool sendsParts(CollectiveKind kind) {
  return kind == CollectiveKind::AllToAll || kind == CollectiveKind::ReduceScatter;
}

bool receivesParts(CollectiveKind kind) {
  return kind == CollectiveKind::AllToAll || kind == CollectiveKind::AllGather;
}

/// Small integers, so that every order of sums is exact. No rank's are the greatest throughout. An
/// ordered sum gets fractions, so that every other order shows.
float valueOf(const CollectiveCase& item, int rank, int64_t index, int run) {
  const auto whole = static_cast<float>(((index + 3) * (rank + 2) % 1009) - 500 + run);
  return item.route && item.element == format::Element::F32 ? whole / 7 : whole;
}

std::vector<float> valuesOf(const CollectiveCase& item, int rank, int64_t count, int run) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i)
    values[i] = valueOf(item, rank, i, run);
  return values;
}

float combined(Reducer reducer, float a, float b) {
  if (reducer == Reducer::Sum)
    return a + b;
  return reducer == Reducer::Max ? std::max(a, b) : std::min(a, b);
}

std::vector<float> expected(const CollectiveCase& item, int64_t part, int run) {
  const auto members = static_cast<int>(item.group.size());
  const int64_t offset = sendsParts(item.kind) ? part * positionIn(item.group, thisRank()) : 0;
  std::vector<float> values(receivesParts(item.kind) ? members * part : part);
  if (item.route)
    values = valuesOf(item, rankCount() + thisRank(), part, run);
  for (int member = 0; member < members; ++member) {
    const int rank = memberOf(item.group, thisRank(), member);
    for (int64_t i = 0; i < part; ++i) {
      const float value = valueOf(item, rank, offset + i, run);
      if (receivesParts(item.kind))
        values[(member * part) + i] = value;
      else
        values[i] = member == 0 && !item.route ? value : combined(item.reducer, values[i], value);
    }
  }
  return values;
}

std::string from(size_t transfer) { return "from" + std::to_string(transfer); }
std::string start(size_t transfer) { return "start" + std::to_string(transfer); }
std::string to(size_t transfer) { return "to" + std::to_string(transfer); }

} // namespace

bool CollectiveCase::passes(bool onGpu) const {
  ToyBuilder b = builderForAllRanks(onGpu);
  const int64_t sent = sendsParts(kind) ? group.size() : 1;
  const int64_t received = receivesParts(kind) ? group.size() : 1;
  for (size_t i = 0; i < parts.size(); ++i)
    b.state(from(i).c_str(), element, {sent * parts[i]}, format::Role::User);
  for (size_t i = 0; i < parts.size(); ++i)
    b.state(start(i).c_str(), element, {route ? parts[i] : 0}, format::Role::User);
  std::vector<format::Transfer> transfers(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    b.state(to(i).c_str(), element, {received * parts[i]}, format::Role::User);
    transfers[i] = {b[from(i)], b[to(i)]};
  }
  b.program.predict = b.entry();
  exchange(b.command(), kind, group, transfers, element, reducer);
  if (route) {
    std::vector<format::Buffer> starts(parts.size());
    for (size_t i = 0; i < parts.size(); ++i)
      starts[i] = b[start(i)];
    putInOrder(b, std::move(starts), *route);
  }

  Trainer trainer(pack(b.program));
  bool allEqual = true;
  for (int run = 0; run < 2; ++run) {
    for (size_t i = 0; i < parts.size(); ++i) {
      trainer.set(from(i), valuesOf(*this, thisRank(), sent * parts[i], run));
      if (route)
        trainer.set(start(i), valuesOf(*this, rankCount() + thisRank(), parts[i], run));
    }
    trainer.predict({});
    for (size_t i = 0; i < parts.size(); ++i)
      allEqual &= trainer.get(to(i)) == expected(*this, parts[i], run);
  }
  return allEqual;
}

} // namespace ingot::test
