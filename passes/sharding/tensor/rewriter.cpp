#include "passes/sharding/tensor/rewriter.h"

#include "ir/transforms/ordering.h"
#include "passes/sharding/tensor/local_ops.h"

namespace ingot::passes::tensor {
namespace {

/// Whether a part is known to hold zeros past the ends of its segments, as a state's does.
bool hasZeroPadding(Value part) {
  Operation* op = part.getDefiningOp();
  if (mlir::isa_and_nonnull<ReshapeOp, TransposeOp, SliceOp, ConcatOp, CastOp>(op))
    return llvm::all_of(op->getOperands(), hasZeroPadding);
  return mlir::isa_and_nonnull<ReadOp>(op) || splatOf(part) == 0.0;
}

/// An op that costs nothing to repeat, and whose operand is no more bytes than its result.
bool isFree(Operation* op) {
  if (auto cast = mlir::dyn_cast<CastOp>(op))
    return isHalf(elementOf(cast.getX()));
  return mlir::isa<ReshapeOp, TransposeOp, BroadcastOp, ConstantOp, IotaOp>(op);
}

class Rewriter {
public:
  Rewriter(const Plan& plan, Symbols& symbols, Rank rank)
      : plan_(plan), symbols_(symbols), rank_(rank) {}

  void visit(Operation* op) {
    Builder b = Builder::before(op);
    const Scheme& scheme = plan_.schemes.at(op);
    const bool backward = op->hasAttr(kBackward);
    SmallVector<Value> operands;
    for (auto [operand, wanted] : llvm::zip(op->getOperands(), scheme.operands))
      operands.push_back(fetch(b, operand, wanted, backward));

    if (auto write = mlir::dyn_cast<StateWrite>(op)) {
      const Value value = padded(b, operands.front(), scheme.operands.front(), 0);
      if (mlir::isa<AccumulateOp>(op))
        accumulateInto(b, symbols_, symbols_.state(write.getState()), value);
      else
        b.write(symbols_.state(write.getState()), value);
    } else if (op->hasTrait<mlir::OpTrait::IsTerminator>()) {
      op->setOperands(operands);
    } else if (scheme.partial || plan_.terms.contains(op->getResult(0))) {
      locals_[op->getResult(0)] = sum(b, op, scheme, operands);
    } else {
      for (auto [result, local] :
           llvm::zip(op->getResults(), buildLocal(b, rank_, op, scheme, operands)))
        locals_[result] = local;
    }
  }

private:
  /// A value in a placement other than its own.
  struct Conversion {
    Placement placement;
    bool backward;
    Value local;
  };

  /// The result of an op that makes or passes on a term: complete, unless the plan postpones that.
  Value sum(Builder& b, Operation* op, const Scheme& scheme, SmallVector<Value> operands) {
    const Value result = op->getResult(0);
    Value term;
    if (plan_.terms.contains(op->getOperand(0))) {
      term = passOn(b, op, operands);
    } else {
      // A lookup picks no padding.
      for (auto [old, operand, placement] : llvm::zip(op->getOperands(), operands, scheme.operands))
        if (!mlir::isa<GatherOp>(op))
          operand = neutralized(b, old, operand, placement, neutralOf(op));
      term = buildLocal(b, rank_, op, scheme, operands).front();
    }
    if (plan_.terms.contains(result))
      return term;

    const Placement placement = plan_.placements.lookup(result);
    auto matmul = mlir::dyn_cast<MatmulOp>(op);
    Value bias = matmul ? matmul.getBias() : Value();
    if (bias) {
      const bool cutsColumns = !placement.isWhole() && placement.axis == rankOf(result) - 1;
      bias = fetch(b, bias, cutsColumns ? placement.along(0) : Placement(), op->hasAttr(kBackward));
    }
    return complete(b, rank_, op, term, placement, bias);
  }

  /// Terms stay in f32, so a sum rounds once, when it is complete.
  Value passOn(Builder& b, Operation* op, ArrayRef<Value> terms) const {
    if (mlir::isa<CastOp>(op))
      return terms.front();
    Value term = buildLocal(b, rank_, op, Scheme::whole(op), terms).front();
    term.setType(typeOf(term).clone(b.getF32Type()));
    return term;
  }

  Value padded(Builder& b, Value part, const Placement& placement, double fill) const {
    if (!isPadded(placement, rank_.group.size) || (fill == 0 && hasZeroPadding(part)))
      return part;
    return rank_.parts(b, placement).withPadding(part, fill);
  }

  /// In the backward pass, later users take the copy with zeros too, so that only one is stored.
  Value neutralized(Builder& b, Value old, Value part, const Placement& placement, double fill) {
    const Value result = padded(b, part, placement, fill);
    const bool samePass =
        llvm::all_of(old.getUsers(), [](Operation* user) { return user->hasAttr(kBackward); });
    if (fill == 0 && samePass && locals_.lookup(old) == part)
      locals_[old] = result;
    return result;
  }

  /// This rank's share of `value` under `wanted`. The backward pass gathers for itself, so that
  /// only a part lives from one pass to the next.
  Value fetch(Builder& b, Value value, const Placement& wanted, bool backward) {
    if (plan_.placements.lookup(value) == wanted)
      return locals_.lookup_or(value, value);
    for (const Conversion& known : conversions_[value])
      if (known.placement == wanted && known.backward == backward)
        return known.local;
    const Value local = convert(b, value, wanted, backward);
    conversions_[value].push_back({wanted, backward, local});
    return local;
  }

  Value convert(Builder& b, Value value, const Placement& wanted, bool backward) {
    // Converting beneath a view or a widening moves fewer bytes, and once for all views of a value.
    if (Operation* op = value.getDefiningOp(); op && isFree(op)) {
      if (const auto scheme = schemeGiving(op->getResult(0), wanted, rank_.group.size)) {
        SmallVector<Value, 1> operands;
        for (auto [operand, placement] : llvm::zip(op->getOperands(), scheme->operands))
          operands.push_back(fetch(b, operand, placement, backward));
        return buildLocal(b, rank_, op, *scheme, operands).front();
      }
    }
    if (wanted.isWhole())
      return rank_.parts(b, plan_.placements.at(value)).gather(locals_.at(value));
    return rank_.parts(b, wanted).take(fetch(b, value, {}, backward));
  }

  const Plan& plan_;
  Symbols& symbols_;
  Rank rank_;
  /// What stands for each value of the original ops, in the value's own placement.
  llvm::DenseMap<Value, Value> locals_;
  llvm::DenseMap<Value, SmallVector<Conversion, 1>> conversions_;
};

} // namespace

void rewrite(Function entry, const Plan& plan, Symbols& symbols, RankGroup group) {
  const auto ops = llvm::to_vector(llvm::make_pointer_range(entry.front()));
  Builder start(entry.getLoc(), ops.front());
  Rewriter rewriter(plan, symbols, {group, positionIn(start, symbols, group)});
  for (Operation* op : ops)
    rewriter.visit(op);
  for (Operation* op : llvm::reverse(ArrayRef(ops).drop_back()))
    op->erase();
  eraseDeadOps(entry.front());
}

} // namespace ingot::passes::tensor
