// Initializers and optimizers are written for whole tensors. Here every read of a sharded state
// becomes an all-gather, and every write asks the rewriter for this rank's shard of its value. That
// request moves up through the elementwise ops until it cancels the all-gathers. Those that remain
// are what a rule needs that looks across elements, so any optimizer works, with one rank's bits.

#include "passes/sharding/data/shards.h"

namespace ingot::passes {
namespace {

class UpdateSharder {
public:
  explicit UpdateSharder(Symbols& symbols)
      : rewriter_(symbols, std::bind_front(&UpdateSharder::schemeFor, this)) {
    rewriter_.take = [this](Builder& b, Value whole, SplitAttr split) -> Value {
      if (!isScalar(whole))
        return {};
      return b.broadcast(b.reshape(whole, {1}), split.localShape({}, meshOf(b)));
    };
  }

  void run(Function entry, const HeldStates& states) {
    for (ReadOp read : llvm::to_vector(entry.getOps<ReadOp>()))
      if (const HeldState held = states.lookup(read.getState());
          held.holding != Holding::replicated)
        replace(read, held);
    for (BlockSumsOp sums : llvm::to_vector(entry.getOps<BlockSumsOp>()))
      replace(sums);
    for (WriteOp write : entry.getOps<WriteOp>())
      if (const HeldState held = states.lookup(write.getState());
          held.holding != Holding::replicated)
        writeShard(write, held);

    // Where the whole of such a value is needed too, one all-gather is cheaper than its operands'.
    for (auto [value, axes] : computed_) {
      const Value shard = shardOf(value, axes);
      Builder b = sharding::builderAfter(shard);
      const Value all = overlapped(allGather(b, shard, axes), kDeferred);
      value.replaceAllUsesWith(shardsOf(b, value, axes).join(all));
    }
  }

private:
  Value shardOf(Value whole, MeshAxes axes) {
    return rewriter_.reshard(whole, flatSplit(whole.getType(), axes));
  }

  /// Beside a parameter of one element, a scalar has lost its broadcast. It must get one again:
  /// padded with zeros, a divisor would turn the gradient's padding into NaN, and with it the norm.
  bool isScalar(Value value) { return countOf(value) == 1 && shardedOver(value) == MeshAxes::none; }

  std::optional<sharding::Scheme> schemeFor(mlir::OpResult result, SplitAttr split) {
    Operation* op = result.getOwner();
    if (isScalar(result) && !mlir::isa<ReshapeOp, ConstantOp, BroadcastOp>(op))
      return std::nullopt;
    if (op->hasTrait<Pointwise>() && shardedOver(result) == split.getMeshAxes())
      computed_.emplace_back(result, split.getMeshAxes());
    return sharding::schemeGiving(result, split);
  }

  /// The mesh axes, if `value` comes element by element from a tensor that no rank has whole.
  MeshAxes shardedOver(Value value) {
    if (const auto known = sharded_.find(value); known != sharded_.end())
      return known->second;
    MeshAxes axes = MeshAxes::none;
    if (Operation* op = value.getDefiningOp();
        op && (op->hasTrait<Pointwise>() || mlir::isa<ReshapeOp>(op)))
      for (Value operand : op->getOperands())
        axes = axes != MeshAxes::none ? axes : shardedOver(operand);
    return sharded_[value] = axes;
  }

  void replace(ReadOp read, const HeldState& held) {
    Builder b = Builder::before(read);
    const SplitAttr split = flatSplit(read.getType(), held.axes);
    const sharding::Parts shards = shardsOf(b, read, held.axes);
    Value shard = b.read(held.state);
    Value whole;
    if (held.holding == Holding::allShards) {
      whole = shards.join(shard);
      shard = rewriter_.parts(b, split, whole).pick(shard);
    } else {
      if (held.holding == Holding::partialSum) {
        Value& sum = reduced_[held.state];
        shard = sum = sum ? sum : overlapped(shards.scatterSum(shard), kDeferred);
      }
      whole = shards.join(overlapped(allGather(b, shard, held.axes), kPrefetched));
      sharded_[whole] = held.axes;
    }
    rewriter_.supply(whole, split, shard);
    read.replaceAllUsesWith(whole);
  }

  /// Each rank sums the blocks that it has, and all then add up the same list of sums.
  void replace(BlockSumsOp sums) {
    Builder b = Builder::before(sums);
    const Value x = sums.getX();
    const auto block = static_cast<int64_t>(sums.getBlock());
    const MeshAxes axes = shardedOver(x);
    if (axes == MeshAxes::none || normBlock(countOf(x)) % block != 0) {
      sums.replaceAllUsesWith(
          Value(b.reduceBlocks(Reducer::sum, b.reshape(x, {countOf(x)}), 0, block)));
      return;
    }
    Value shard = shardOf(x, axes);
    // A gradient's padding is zero, but a trial run of the optimizer may turn that into NaN.
    if (sums->hasAttr(kBackward))
      shard = withoutPadding(b, shard, x, flatSplit(x.getType(), axes));
    const Value own = b.reduceBlocks(Reducer::sum, shard, 0, block);
    const Value all = overlapped(allGather(b, own, axes), kDeferred);
    sums.replaceAllUsesWith(Value(b.slice(b.reshape(all, {countOf(all)}), 0, 0, countOf(sums))));
  }

  /// Zeros in the last block past the tensor's end. The blocks after that one are dropped anyway.
  Value withoutPadding(Builder& b, Value shard, Value whole, SplitAttr split) {
    const Dims shape = {countOf(shard) / split.getUnit(), split.getUnit()};
    const Value numbers = rewriter_.parts(b, split, whole).consecutive({shape[0]});
    const Value blocks = b.reshape(numbers, {shape[0], 1});
    const auto [full, rest] = std::div(countOf(whole), split.getUnit());
    const Value isFull = b.compare(Comparison::lt, blocks, static_cast<double>(full));
    const Value isInRest = b.compare(Comparison::lt, b.iota(shape, 1), static_cast<double>(rest));
    const Value counts = b.apply<OrOp>(b.broadcast(isFull, shape), isInRest);
    return b.reshape(b.onlyWhere(counts, b.reshape(shard, shape)), shapeOf(shard));
  }

  void writeShard(WriteOp write, HeldState held) {
    const Value whole = write.getValue();
    Value value = shardOf(whole, held.axes);
    if (held.holding == Holding::allShards) {
      Builder b = Builder::before(write);
      value = overlapped(allGather(b, value, held.axes), kDeferred);
      value.setType(held.state.getType());
      // A weight's 16-bit copy is rounded from the shards that are gathered for the weight itself.
      const std::string copy = StateId{.role = Role::copy, .parameter = write.getState()}.name();
      for (Operation* user : llvm::to_vector(whole.getUsers())) {
        auto target = user->hasOneUse() ? mlir::dyn_cast<WriteOp>(*user->user_begin()) : nullptr;
        if (Builder at = Builder::before(user); target && target.getState() == copy)
          user->setOperand(0, shardsOf(at, whole, held.axes).join(value));
      }
    }
    write.getValueMutable().assign(value);
  }

  sharding::Rewriter rewriter_;
  llvm::DenseMap<Value, MeshAxes> sharded_;
  /// By state: this rank's shard of the sum of all ranks' partial sums.
  llvm::DenseMap<Operation*, Value> reduced_;
  /// The values that are computed shard by shard.
  SmallVector<std::pair<Value, MeshAxes>> computed_;
};

} // namespace

void shardUpdate(Function entry, Symbols& symbols, const HeldStates& states) {
  UpdateSharder(symbols).run(entry, states);
}

} // namespace ingot::passes
