// First values and optimizers are written for whole tensors. Here every read of a sharded state
// becomes a gather, and every write takes this rank's shard of its value. Taking a shard then moves
// up through the elementwise ops until it cancels the gathers. What remains is just what a rule
// that looks across elements needs, so any optimizer works, with the bits it has on one rank.

#include "passes/plan/overlap.h"
#include "passes/sharding/data/shards.h"

namespace ingot::passes {
namespace {

class Sharder {
public:
  Sharder(Function entry, Symbols& symbols, const HeldStates& states)
      : entry_(entry), symbols_(symbols), states_(states) {}

  void run() {
    for (ReadOp read : llvm::to_vector(entry_.getOps<ReadOp>()))
      if (const HeldState* held = heldBy(states_, read))
        replace(read, *held);
    for (BlockSumsOp sums : llvm::to_vector(entry_.getOps<BlockSumsOp>()))
      replace(sums);
    for (WriteOp write : entry_.getOps<WriteOp>())
      if (const HeldState* held = heldBy(states_, write))
        shard(write, *held);

    // Where the whole of such a value is needed too, one gather is cheaper than its operands'.
    for (auto [value, group] : computed_) {
      Builder b = Builder::after(shardOf(value, group).getDefiningOp());
      value.replaceAllUsesWith(cutOf(value, group).gathered(b, shardOf(value, group), kDeferred));
    }
  }

private:
  /// A tensor is cut for one group or another, and those differ in size.
  using Key = std::pair<Value, int64_t>;

  static Cut cutOf(Value whole, RankGroup group) { return {Dims(shapeOf(whole)), group}; }

  void replace(ReadOp read, const HeldState& held) {
    Builder b = Builder::before(read);
    const Cut& cut = held.cut;
    Value shard = b.read(held.state);
    Value whole;
    if (held.holding == Holding::allShards) {
      whole = cut.unpadded(b, shard);
      shard = pick(b, shard, cut);
    } else {
      if (held.holding == Holding::ownSum)
        shard = reducedOnce(b, held, shard);
      whole = cut.gathered(b, shard, kPrefetched);
      scattered_[whole] = cut.group;
    }
    shards_[{whole, cut.group.size}] = shard;
    read.replaceAllUsesWith(whole);
  }

  Value reducedOnce(Builder& b, const HeldState& held, Value ownSum) {
    Value& shard = reduced_[&held];
    if (!shard) {
      shard = reduceScatter(b, held.cut.padded(b, ownSum), held.cut.group);
      kDeferred.set(shard.getDefiningOp());
    }
    return shard;
  }

  /// Each rank sums the blocks that it has, and all then add up the same list of sums.
  void replace(BlockSumsOp sums) {
    Builder b = Builder::before(sums);
    const Value x = sums.getX();
    const auto block = static_cast<int64_t>(sums.getBlock());
    const std::optional<RankGroup> group = scatteredOver(x);
    if (!group || block != normBlock(countOf(x))) {
      sums.replaceAllUsesWith(
          Value(b.reduceBlocks(Reducer::sum, b.reshape(x, {countOf(x)}), 0, block)));
      return;
    }
    Value terms = shardOf(x, *group);
    // A gradient's padding is zero, but what a rule that is being tried makes of that may be NaN.
    if (sums->hasAttr(kBackward))
      terms = withoutPadding(b, terms, cutOf(x, *group));
    const Value all = allGather(b, b.reduceBlocks(Reducer::sum, terms, 0, block), *group);
    kDeferred.set(all.getDefiningOp());
    sums.replaceAllUsesWith(Value(b.slice(b.reshape(all, {countOf(all)}), 0, 0, countOf(sums))));
  }

  /// Zeros in the last block past the tensor's end. The blocks after that one are dropped anyway.
  Value withoutPadding(Builder& b, Value shard, const Cut& cut) {
    const Dims shape = {cut.length() / cut.block(), cut.block()};
    const Value blocks = b.reshape(positions(b, cut.group, shape[0]), {shape[0], 1});
    const auto [whole, rest] = std::div(cut.count(), cut.block());
    const Value isWhole = b.compare(Comparison::lt, blocks, static_cast<double>(whole));
    const Value isInRest = b.compare(Comparison::lt, b.iota(shape, 1), static_cast<double>(rest));
    const Value counts = b.apply<OrOp>(b.broadcast(isWhole, shape), isInRest);
    return b.reshape(b.onlyWhere(counts, b.reshape(shard, shape)), shapeOf(shard));
  }

  void shard(WriteOp write, const HeldState& held) {
    Value value = shardOf(write.getValue(), held.cut.group);
    if (held.holding == Holding::allShards) {
      Builder b = Builder::before(write);
      value = allGather(b, value, held.cut.group);
      value.setType(StateOp(held.state).getType());
      kDeferred.set(value.getDefiningOp());
      roundCopyFrom(value, write, held.cut);
    }
    write.getValueMutable().assign(value);
  }

  /// A weight's 16-bit copy is rounded from the shards that are gathered for the weight itself.
  static void roundCopyFrom(Value shards, WriteOp write, const Cut& cut) {
    const std::string copy = StateId{.role = Role::copy, .parameter = write.getState()}.name();
    for (Operation* user : llvm::to_vector(write.getValue().getUsers())) {
      auto target = user->hasOneUse() ? mlir::dyn_cast<WriteOp>(*user->user_begin()) : nullptr;
      if (!target || target.getState() != copy)
        continue;
      Builder b = Builder::before(user);
      user->setOperand(0, cut.unpadded(b, shards));
    }
  }

  static bool keepsPositions(Operation* op) {
    return op && (op->hasTrait<Pointwise>() || mlir::isa<ReshapeOp>(op));
  }

  /// The group, if `value` comes element by element from a tensor that no rank has whole.
  std::optional<RankGroup> scatteredOver(Value value) {
    if (const auto known = scattered_.find(value); known != scattered_.end())
      return known->second;
    std::optional<RankGroup> group;
    if (keepsPositions(value.getDefiningOp()))
      for (Value operand : value.getDefiningOp()->getOperands())
        group = group ? group : scatteredOver(operand);
    return scattered_[value] = group;
  }

  Value shardOf(Value whole, RankGroup group) {
    if (const Value known = shards_.lookup({whole, group.size}))
      return known;
    const Value shard = computeShard(whole, cutOf(whole, group));
    return shards_[{whole, group.size}] = shard;
  }

  Value computeShard(Value whole, const Cut& cut) {
    Operation* op = whole.getDefiningOp();
    if (mlir::isa<ReshapeOp>(op))
      return shardOf(op->getOperand(0), cut.group);
    Builder b = Builder::after(op);
    const Type type = typeOf(whole).clone({cut.length()});
    if (const std::optional<double> splat = splatOf(whole))
      return b.constant({cut.length()}, elementOf(whole), *splat);
    if (mlir::isa<BroadcastOp>(op) && countOf(op->getOperand(0)) == 1)
      return b.broadcast(b.reshape(op->getOperand(0), {1}), {cut.length()});
    // Beside a parameter of one element a scalar has lost its broadcast. Padded with zeros, a
    // divisor would turn the gradient's padding into NaN, and with it the norm.
    if (cut.count() == 1 && !scatteredOver(whole))
      return b.broadcast(b.reshape(whole, {1}), {cut.length()});
    if (mlir::isa<IotaOp>(op))
      return positions(b, cut.group, cut.length());
    if (auto random = mlir::dyn_cast<RandomOp>(op); random && cut.count() <= INT32_MAX) {
      const Value given = random.getPositions();
      return b.apply<RandomOp>(type, random.getStream(), random.getSite(),
                               given ? shardOf(given, cut.group)
                                     : positions(b, cut.group, cut.length()));
    }
    if (!op->hasTrait<Pointwise>())
      return pick(b, cut.padded(b, whole), cut);

    const auto operands =
        llvm::map_to_vector(op->getOperands(), [&](Value x) { return shardOf(x, cut.group); });
    b.setInsertionPoint(op);
    Operation* local = b.clone(*op);
    local->setOperands(operands);
    local->getResult(0).setType(type);
    if (scatteredOver(whole) == cut.group)
      computed_.emplace_back(whole, cut.group);
    return local->getResult(0);
  }

  /// [length]: the numbers of this rank's items, if each member has `length` consecutive ones.
  Value positions(Builder& b, RankGroup group, int64_t length) {
    const Value start = positionIn(b, symbols_, group) * static_cast<double>(length);
    return b.iota({length}, 0) + start;
  }

  /// This rank's shard from all of them.
  Value pick(Builder& b, Value shards, const Cut& cut) {
    const int64_t blocks = cut.length() / cut.block();
    const Value table = b.reshape(shards, {cut.group.size * blocks, cut.block()});
    const Value rows = b.apply<GatherOp>(typeOf(shards).clone({blocks, cut.block()}), table,
                                         positions(b, cut.group, blocks));
    return b.reshape(rows, {cut.length()});
  }

  Function entry_;
  Symbols& symbols_;
  const HeldStates& states_;
  llvm::DenseMap<Key, Value> shards_;
  llvm::DenseMap<Value, std::optional<RankGroup>> scattered_;
  llvm::DenseMap<const HeldState*, Value> reduced_;
  SmallVector<std::pair<Value, RankGroup>> computed_;
};

} // namespace

void shardUpdate(Function entry, Symbols& symbols, const HeldStates& states) {
  Sharder(entry, symbols, states).run();
}

} // namespace ingot::passes
