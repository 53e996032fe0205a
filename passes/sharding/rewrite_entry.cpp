// Applies a plan to every op of an entry point, and completes the partial sums that ops give.

#include "ir/transforms/ordering.h"
#include "passes/sharding/rewriter.h"

#include <cmath>

namespace ingot::passes::sharding {
namespace {

/// Whether a part is known to hold zeros past the ends of its segments, as a state's does.
bool hasZeroPadding(Value part) {
  Operation* op = part.getDefiningOp();
  if (mlir::isa_and_nonnull<ReshapeOp, TransposeOp, SliceOp, ConcatOp, CastOp>(op))
    return llvm::all_of(op->getOperands(), hasZeroPadding);
  return mlir::isa_and_nonnull<ReadOp>(op) || splatOf(part) == 0.0;
}

/// Resharding the operand of a view or a widening moves fewer bytes, and once for all its views.
std::optional<Scheme> repeatFreeOps(mlir::OpResult result, SplitAttr wanted) {
  Operation* op = result.getOwner();
  const bool isFree = mlir::isa<CastOp>(op)
                          ? isHalf(elementOf(op->getOperand(0)))
                          : mlir::isa<ReshapeOp, TransposeOp, BroadcastOp, ConstantOp, IotaOp>(op);
  return isFree ? schemeGiving(result, wanted) : std::nullopt;
}

Reducer reducerOf(Operation* op) {
  auto reduce = mlir::dyn_cast<ReduceOp>(op);
  return reduce ? reduce.getReducer() : Reducer::sum;
}

/// The number that changes no result of the op's reduction.
double neutralOf(Operation* op) {
  const bool real = isFloat(op->getResult(0));
  if (reducerOf(op) == Reducer::max)
    return real ? -HUGE_VAL : INT32_MIN;
  if (reducerOf(op) == Reducer::min)
    return real ? HUGE_VAL : INT32_MAX;
  return 0;
}

class EntryRewriter {
public:
  EntryRewriter(const Plan& plan, Symbols& symbols)
      : plan_(plan), symbols_(symbols), rewriter_(symbols, repeatFreeOps) {}

  void visit(Operation* op) {
    Builder b = Builder::before(op);
    const Scheme& scheme = plan_.schemes.at(op);
    rewriter_.backward = op->hasAttr(kBackward);
    SmallVector<Value> operands;
    for (auto [use, wanted] : llvm::zip(op->getOpOperands(), scheme.operands)) {
      const Value part = rewriter_.reshard(use.get(), wanted, &b);
      const auto once = plan_.countedOnce.find(&use);
      operands.push_back(once == plan_.countedOnce.end() ? part
                                                         : onFirstRank(b, part, once->second));
    }

    SmallVector<Value> results;
    if (auto write = mlir::dyn_cast<StateWrite>(op)) {
      const Value value = padded(b, write.getValue(), operands[0], scheme.operands[0], 0);
      if (mlir::isa<AccumulateOp>(op))
        accumulateInto(b, symbols_, symbols_.state(write.getState()), value);
      else
        b.write(symbols_.state(write.getState()), value);
    } else if (op->hasTrait<mlir::OpTrait::IsTerminator>()) {
      op->setOperands(operands);
    } else if (scheme.partial || plan_.partialSums.contains(op->getResult(0))) {
      results = partialSums(b, op, scheme, operands);
    } else {
      results = rewriter_.localCopy(b, op, scheme, operands);
    }
    for (auto [whole, local, given] : llvm::zip(op->getResults(), results, scheme.results)) {
      const SplitAttr planned = plan_.splits.lookup(whole);
      if (scheme.partial && !given && !plan_.partialSums.contains(whole)) {
        local = complete(b, whole, *scheme.partial, local);
      } else if (given != planned) {
        rewriter_.replaced[whole] = {given, local};
        local = rewriter_.reshard(whole, planned, &b);
      }
      rewriter_.replaced[whole] = {planned, local};
    }
  }

private:
  /// For an op that makes a partial sum or passes some on. They stay in f32, so that a sum rounds
  /// once, when it is complete.
  SmallVector<Value> partialSums(Builder& b, Operation* op, const Scheme& scheme,
                                 SmallVector<Value> operands) {
    const auto isPartial = [&](Value x) { return plan_.partialSums.contains(x); };
    if (!mlir::isa<ScatterAddOp>(op) && llvm::any_of(op->getOperands(), isPartial)) {
      if (mlir::isa<CastOp>(op))
        return operands;
      Value sum = rewriter_.localCopy(b, op, Scheme::replicated(op), operands).front();
      sum.setType(typeOf(sum).clone(b.getF32Type()));
      return {sum};
    }
    // A lookup picks no padding.
    if (!mlir::isa<GatherOp>(op))
      for (auto [whole, part, split] : llvm::zip(op->getOperands(), operands, scheme.operands))
        part = neutralized(b, whole, part, split, neutralOf(op));
    return rewriter_.localCopy(b, op, scheme, operands);
  }

  /// A replicated value as partial sums over `axes`.
  Value onFirstRank(Builder& b, Value value, MeshAxes axes) {
    if (splatOf(value) == 0.0)
      return b.constant(shapeOf(value), b.getF32Type(), 0);
    const Value isFirst = b.compare(Comparison::eq, rewriter_.position(b, axes), 0.0);
    return b.onlyWhere(isFirst, b.cast(value, b.getF32Type()));
  }

  /// `whole` in its planned split, from this rank's partial sum over `axes`.
  Value complete(Builder& b, Value whole, MeshAxes axes, Value partial) {
    Operation* op = whole.getDefiningOp();
    const SplitAttr split = plan_.splits.lookup(whole);
    auto matmul = mlir::dyn_cast<MatmulOp>(op);
    Value bias = matmul ? matmul.getBias() : Value();
    if (bias) {
      const bool splitsColumns = split && split.getAxis() == rankOf(whole) - 1;
      bias = rewriter_.reshard(bias, splitsColumns ? split.along(0) : SplitAttr(), &b);
    }
    const bool scatters = split && isFloat(partial) && reducerOf(op) == Reducer::sum;
    Value sum = scatters ? Parts(b, split, shapeOf(whole)).scatterSum(partial)
                         : Value(allReduce(b, reducerOf(op), partial, axes));
    if (split && !scatters)
      sum = rewriter_.parts(b, split, whole).take(sum);
    if (bias)
      sum = b(sum) + b.cast(bias, b.getF32Type());
    return b.cast(sum, elementOf(whole));
  }

  Value padded(Builder& b, Value whole, Value part, SplitAttr split, double fill) {
    if (!split || !split.needsPadding(meshOf(b)) || (fill == 0 && hasZeroPadding(part)))
      return part;
    return rewriter_.parts(b, split, whole).withPadding(part, fill);
  }

  /// In the backward pass, later users take the copy with zeros too, so that only one is stored.
  Value neutralized(Builder& b, Value whole, Value part, SplitAttr split, double fill) {
    const Value result = padded(b, whole, part, split, fill);
    const bool samePass =
        llvm::all_of(whole.getUsers(), [](Operation* user) { return user->hasAttr(kBackward); });
    if (fill == 0 && samePass && rewriter_.replaced.lookup(whole).second == part)
      rewriter_.replaced[whole].second = result;
    return result;
  }

  const Plan& plan_;
  Symbols& symbols_;
  Rewriter rewriter_;
};

} // namespace

void rewrite(Function entry, const Plan& plan, Symbols& symbols) {
  const auto ops = llvm::to_vector(llvm::make_pointer_range(entry.front()));
  EntryRewriter rewriter(plan, symbols);
  for (Operation* op : ops)
    rewriter.visit(op);
  for (Operation* op : llvm::reverse(ArrayRef(ops).drop_back()))
    op->erase();
  eraseDeadOps(entry.front());
}

} // namespace ingot::passes::sharding
