// A rank's copy of most ops is the same op on smaller tensors. The others name positions, which the
// rank must translate, or give a partial sum.

#include "passes/sharding/rewriter.h"

#include "ir/grouped.h"

namespace ingot::passes::sharding {
namespace {

Value partialSumOf(Rewriter& rewriter, Builder& b, Operation* op, SplitAttr split,
                   ArrayRef<Value> x) {
  if (auto reduce = mlir::dyn_cast<ReduceOp>(op))
    return b.reduce(reduce.getReducer(), x[0], reduce.getAxes());
  if (auto matmul = mlir::dyn_cast<MatmulOp>(op))
    return b.matmul(x[0], x[1], {}, {}, x.take_back(matmul.getScales().size()));
  if (std::optional<Grouped> product = Grouped::of(op)) {
    product->groups = x[2];
    return product->isOuter ? product->outer(b, x[0], x[1]) : product->matmul(b, x[0], x[1]);
  }

  // Each index picks its row on one rank, and zeros on the others.
  auto gather = mlir::cast<GatherOp>(op);
  const auto last = static_cast<double>(shapeOf(gather.getTable())[0] - 1);
  const Value notBelow = b.apply<MaxOp>(x[1], b.like(x[1], 0));
  const Value clamped = b.apply<MinOp>(notBelow, b.like(x[1], last));
  const Value indices = rewriter.parts(b, split, gather.getTable()).localIndices(clamped);
  const Value rows = b.apply<GatherOp>(gather.getType(), x[0], indices);
  const Value own = b.compare(Comparison::ge, b.reshape(indices, {countOf(indices), 1}), 0.0);
  return b.onlyWhere(own, b.cast(rows, b.getF32Type()));
}

/// Dropout must number the heads as one rank would. `attention` has its part of each segment.
template <class Op> void numberHeads(Builder& b, Op attention, SplitAttr split, Value position) {
  const int64_t ranks = meshOf(b).ranks(split.getMeshAxes());
  Value first = attention.getFirstHead();
  if (first) {
    // The heads are a run for each of these ranks, and the runs start at equal distances.
    const auto distance = static_cast<int64_t>(attention.getAllHeads()) / ranks;
    first = b(position) * static_cast<double>(distance) + b.reshape(b.slice(first, 0, 0, 1), {});
  } else {
    const int64_t runs = std::ssize(split.getSegments());
    const int64_t length = split.getSegments().front();
    first = b(position) * static_cast<double>(split.partOf(length, ranks));
    if (runs > 1)
      first = b.iota({runs}, 0) * static_cast<double>(length) + first;
    attention.setAllHeads(runs * length);
  }
  attention.getFirstHeadMutable().assign(first);
}

/// Makes the positions that `local` names those of this rank's part of `whole`.
void translate(Rewriter& rewriter, Operation* local, Value whole, const Scheme& scheme) {
  const SplitAttr split = scheme.results.front();
  const int64_t ranks = meshOf(local).ranks(split.getMeshAxes());
  Builder b = Builder::before(local);
  llvm::TypeSwitch<Operation*>(local)
      .Case<AttentionOp, AttentionGradOp>([&](auto attention) {
        if (attention.getStream())
          numberHeads(b, attention, split, rewriter.position(b, split.getMeshAxes()));
      })
      .Case<CrossEntropyOp, LinearCrossEntropyOp>([&](Operation* loss) { kOwnRows.set(loss); })
      .Case([&](RandomOp random) {
        if (!random.getPositions())
          random.getPositionsMutable().assign(rewriter.parts(b, split, whole).positions());
      })
      .Case([&](ScatterAddOp scatter) {
        if (split.getAxis() == 0)
          scatter.getIndicesMutable().assign(
              rewriter.parts(b, split, whole).localIndices(scatter.getIndices()));
      })
      .Case([&](SliceOp slice) {
        if (std::cmp_not_equal(slice.getAxis(), split.getAxis()))
          return;
        ArrayRef<int64_t> segments = scheme.operands.front().getSegments();
        int64_t start = 0;
        for (auto left = static_cast<int64_t>(slice.getStart()); left > 0;) {
          start += split.partOf(segments.front(), ranks);
          left -= segments.consume_front();
        }
        slice.setStart(start);
      });
}

} // namespace

Builder builderAfter(Value value) {
  Operation* op = value.getDefiningOp();
  return op ? Builder::after(op) : Builder(value.getLoc(), &value.getParentBlock()->front());
}

Value Rewriter::reshard(Value value, SplitAttr wanted, const Builder* at) {
  const auto [split, local] = replaced.lookup_or(value, std::pair(SplitAttr(), value));
  if (split == wanted)
    return local;
  if (const Value known = made_.lookup({value, wanted, backward}))
    return known;

  const auto result = mlir::dyn_cast<mlir::OpResult>(value);
  if (const auto scheme = result ? policy_(result, wanted) : std::nullopt) {
    Operation* op = result.getOwner();
    SmallVector<Value> operands;
    for (auto [operand, own] : llvm::zip(op->getOperands(), scheme->operands))
      operands.push_back(reshard(operand, own, at));
    Builder b = at ? *at : Builder::before(op);
    const SmallVector<Value> copies = localCopy(b, op, *scheme, operands);
    for (auto [each, own, copy] : llvm::zip(op->getResults(), scheme->results, copies))
      supply(each, own, copy);
    return made_[{value, wanted, backward}] = copies[result.getResultNumber()];
  }

  Builder b = at ? *at : builderAfter(value);
  if (split && wanted && split.getMeshAxes() == MeshAxes::context &&
      split.getAxis() != wanted.getAxis()) {
    // Either part takes as much memory as the other, so both passes share one swap.
    Value& swapped = made_[{value, wanted, false}];
    return swapped = swapped ? swapped : Parts(b, split, shapeOf(value)).swap(local, wanted);
  }
  const Value whole =
      wanted ? reshard(value, {}, at) : Parts(b, split, shapeOf(value)).gather(local);
  Value part = !wanted ? whole : take ? take(b, whole, wanted) : Value();
  if (!part)
    part = parts(b, wanted, value).take(whole);
  return made_[{value, wanted, backward}] = part;
}

SmallVector<Value> Rewriter::localCopy(Builder& b, Operation* op, const Scheme& scheme,
                                       ArrayRef<Value> operands) {
  // These two sum in f32 as they are.
  if (scheme.partial && !mlir::isa<ScatterAddOp, LinearCrossEntropyGradOp>(op))
    return {partialSumOf(*this, b, op, scheme.operands.front(), operands)};
  const Value whole = op->getResult(0);
  const SplitAttr split = scheme.results.front();
  if (split) {
    const Dims shape = split.localShape(shapeOf(whole), meshOf(op));
    if (const std::optional<double> splat = splatOf(whole))
      return {b.constant(shape, elementOf(whole), *splat)};
    if (mlir::isa<IotaOp>(op))
      return {parts(b, split, whole).positions()};
    if (split.isFlat() && mlir::isa<ReshapeOp, BroadcastOp>(op))
      return {b.broadcast(b.reshape(operands[0], {countOf(operands[0])}), shape)};
  }

  Operation* copy = b.clone(*op);
  copy->setOperands(operands);
  for (auto [result, own] : llvm::zip(copy->getResults(), scheme.results))
    if (own)
      result.setType(typeOf(result).clone(own.localShape(shapeOf(result), meshOf(op))));
  if (!operands.empty())
    copy->setDiscardableAttrs(b.getDictionaryAttr({}));
  b.annotate(copy);
  if (split)
    translate(*this, copy, whole, scheme);
  return copy->getResults();
}

Parts Rewriter::parts(Builder& b, SplitAttr split, Value whole) {
  // Flat splits come after the last simplify, and each of their kernels finds the position itself.
  const MeshAxes axes = split.getMeshAxes();
  return {b, split, shapeOf(whole),
          split.isFlat() ? Value(positionIn(b, symbols_, axes)) : position(b, axes)};
}

Value Rewriter::position(Builder& b, MeshAxes axes) {
  Value& position = positions_[axes];
  if (!position) {
    Builder start(b.getBlock()->getParentOp()->getLoc(), &b.getBlock()->front());
    position = positionIn(start, symbols_, axes);
  }
  return position;
}

} // namespace ingot::passes::sharding
