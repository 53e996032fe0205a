// Most ops are the same op on smaller tensors. The others name positions, which a rank must
// translate, or give a term of a sum.

#include "passes/sharding/tensor/local_ops.h"

#include <llvm/ADT/TypeSwitch.h>

#include <cmath>

namespace ingot::passes::tensor {
namespace {

Value widened(Builder& b, Value x) { return isFloat(x) ? b.cast(x, b.getF32Type()) : x; }

Value termOf(Builder& b, const Rank& rank, Operation* op, const Scheme& scheme, ArrayRef<Value> x) {
  if (auto reduce = mlir::dyn_cast<ReduceOp>(op))
    return b.reduce(reduce.getReducer(), x[0], reduce.getAxes());
  if (mlir::isa<MatmulOp>(op))
    return b.matmul(x[0], x[1]);

  // Each index picks its row on one rank, and zeros on the others.
  auto gather = mlir::cast<GatherOp>(op);
  const auto last = static_cast<double>(shapeOf(gather.getTable())[0] - 1);
  const Value notBelow = b.apply<MaxOp>(x[1], b.like(x[1], 0));
  const Value clamped = b.apply<MinOp>(notBelow, b.like(x[1], last));
  const Value indices = rank.parts(b, scheme.operands.front()).localIndices(clamped);
  const Value rows = b.apply<GatherOp>(gather.getType(), x[0], indices);
  const Value own = b.compare(Comparison::ge, b.reshape(indices, {countOf(indices), 1}), 0.0);
  return b.onlyWhere(own, widened(b, rows));
}

/// The same op, with the builder's marks.
Operation* copyOf(Builder& b, Operation* op, ArrayRef<Value> operands, ArrayRef<Type> types) {
  Operation* copy = b.clone(*op);
  copy->setOperands(operands);
  for (auto [result, type] : llvm::zip(copy->getResults(), types))
    result.setType(type);
  if (!operands.empty())
    copy->setDiscardableAttrs(b.getDictionaryAttr({}));
  b.annotate(copy);
  return copy;
}

/// Dropout must count the heads as one rank would.
template <class Op> void numberHeads(Op local, const Rank& rank) {
  if (!local.getStream())
    return;
  Builder b = Builder::before(local);
  const int64_t heads = shapeOf(local.getQ())[2];
  local.getFirstHeadMutable().assign(Value(b(rank.position) * static_cast<double>(heads)));
  local.setAllHeads(heads * rank.group.size);
}

/// Makes the positions that `local` names those of this rank's part of `op`'s result.
void translate(Operation* local, Operation* op, const Scheme& scheme, const Rank& rank) {
  const Placement& placement = scheme.results.front();
  Builder b = Builder::before(local);
  llvm::TypeSwitch<Operation*>(local)
      .Case<AttentionOp, AttentionGradOp>([&](auto attention) { numberHeads(attention, rank); })
      .Case([&](RandomOp random) {
        if (!random.getPositions())
          random.getPositionsMutable().assign(
              rank.parts(b, placement).positionsIn(shapeOf(op->getResult(0))));
      })
      .Case([&](ScatterAddOp scatter) {
        if (placement.axis == 0)
          scatter.getIndicesMutable().assign(
              rank.parts(b, placement).localIndices(scatter.getIndices()));
      })
      .Case([&](SliceOp slice) {
        if (std::cmp_not_equal(slice.getAxis(), placement.axis))
          return;
        ArrayRef<int64_t> rest = scheme.operands.front().segments;
        const int64_t all = localLength(rest, rank.group.size);
        for (auto skipped = static_cast<int64_t>(slice.getStart()); skipped > 0;)
          skipped -= rest.consume_front();
        slice.setStart(all - localLength(rest, rank.group.size));
      });
}

} // namespace

SmallVector<Value> buildLocal(Builder& b, const Rank& rank, Operation* op, const Scheme& scheme,
                              ArrayRef<Value> operands) {
  if (scheme.partial)
    return {termOf(b, rank, op, scheme, operands)};
  SmallVector<Type> types;
  for (auto [result, placement] : llvm::zip(op->getResults(), scheme.results))
    types.push_back(typeOf(result).clone(localShape(shapeOf(result), placement, rank.group.size)));
  if (scheme.results.front().isWhole())
    return copyOf(b, op, operands, types)->getResults();

  const Value result = op->getResult(0);
  if (const std::optional<double> splat = splatOf(result))
    return {
        b.constant(mlir::cast<mlir::ShapedType>(types[0]).getShape(), elementOf(result), *splat)};
  if (mlir::isa<IotaOp>(op))
    return {rank.parts(b, scheme.results.front()).positionsIn(shapeOf(result))};
  Operation* local = copyOf(b, op, operands, types);
  translate(local, op, scheme, rank);
  return local->getResults();
}

Reducer reducerOf(Operation* op) {
  auto reduce = mlir::dyn_cast<ReduceOp>(op);
  return reduce ? reduce.getReducer() : Reducer::sum;
}

double neutralOf(Operation* op) {
  const bool real = isFloat(op->getResult(0));
  if (reducerOf(op) == Reducer::max)
    return real ? -HUGE_VAL : INT32_MIN;
  if (reducerOf(op) == Reducer::min)
    return real ? HUGE_VAL : INT32_MAX;
  return 0;
}

Value complete(Builder& b, const Rank& rank, Operation* op, Value term, const Placement& placement,
               Value bias) {
  const bool scatters = !placement.isWhole() && isFloat(term) && reducerOf(op) == Reducer::sum;
  Value sum = scatters ? rank.parts(b, placement).scatterSum(term)
                       : Value(allReduce(b, reducerOf(op), term, rank.group));
  if (!placement.isWhole() && !scatters)
    sum = rank.parts(b, placement).take(sum);
  if (bias)
    sum = b(sum) + widened(b, bias);
  return b.cast(sum, elementOf(op->getResult(0)));
}

} // namespace ingot::passes::tensor
