#include "passes/sharding/data/shards.h"

#include <bit>

namespace ingot::passes {

int64_t normBlock(int64_t count) {
  auto blockFor = [&](uint64_t blocks) {
    return static_cast<int64_t>(std::bit_floor(count / blocks));
  };
  // Many blocks share out evenly, but one should fill a warp's loads and be no longer than a task.
  // A tensor too small for that still has a few, of a cache line at the least.
  return std::clamp<int64_t>(blockFor(256), std::clamp<int64_t>(blockFor(8), 16, 128), 16384);
}

int64_t Cut::length() const {
  return llvm::divideCeilSigned(count(), block() * group.size) * block();
}

Term Cut::padded(Builder& b, Value whole) const {
  SmallVector<Value, 2> row = {b.reshape(whole, {count()})};
  if (padding() > 0)
    row.push_back(b.constant({padding()}, elementOf(whole), 0));
  return b.reshape(b.concat(row, 0), {group.size, length()});
}

Term Cut::unpadded(Builder& b, Value shards) const {
  if (padding() > 0)
    shards = b.slice(b.reshape(shards, {countOf(shards)}), 0, 0, count());
  return b.reshape(shards, shape);
}

Term Cut::gathered(Builder& b, Value shard, llvm::StringRef overlap) const {
  const Value shards = allGather(b, shard, group);
  shards.getDefiningOp()->setDiscardableAttr(overlap, b.getUnitAttr());
  return unpadded(b, shards);
}

RankGroup copiesOf(StateOp state) {
  const Sharding sharding = Sharding::of(state->getParentOfType<mlir::ModuleOp>());
  const bool hasExperts = llvm::any_of(Partition::of(state).splits, [&](const Split& split) {
    return split.group == sharding.experts();
  });
  return hasExperts ? sharding.replicas() : sharding.data();
}

} // namespace ingot::passes
