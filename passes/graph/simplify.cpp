// Folds constants, merges duplicates, deletes dead code and tidies what autodiff leaves behind.
//
// The pass may change the sign of a zero and the order of a sum. So it runs only while the pipeline
// is still deciding the arithmetic, where its result does not depend on the plan. It never undoes a
// rounding.
//
//   %a = ingot.concat %dq, %zeros       %c = ingot.concat %dq, %dk
//   %b = ingot.concat %zeros, %dk   =>
//   %c = ingot.add %a, %b

#include "ir/grouped.h"
#include "ir/interpreter/interpreter.h"
#include "ir/transforms/ordering.h"
#include "passes/passes.h"

#include <mlir/Rewrite/FrozenRewritePatternSet.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

#include <array>
#include <map>
#include <utility>

namespace ingot::passes {
namespace {

/// Gives a simpler value for an op's one result, or null having built nothing.
using Rule = Value (*)(Builder& b, Operation* op);

template <class Op> Op soleProducer(Value value) {
  return value.hasOneUse() ? value.getDefiningOp<Op>() : nullptr;
}

Value foldSplats(Builder& b, Operation* op) {
  const Value result = op->getResult(0);
  if (mlir::isa<View>(op)) {
    const std::optional<double> splat = splatOf(op->getOperand(0));
    return splat ? b.like(result, *splat) : Value();
  }
  if (!op->hasTrait<Pointwise>() || mlir::isa<BoundaryOp, StepMeanOp>(op) ||
      !llvm::all_of(op->getOperands(), [](Value x) { return splatOf(x).has_value(); }))
    return {};
  Frame frame;
  for (Value operand : op->getOperands())
    frame.set(operand, Array({}, *splatOf(operand)));
  frame.set(result, mlir::cast<Primitive>(op).evaluate(frame).front());
  return b.like(result, frame[result].elements.front());
}

Value dropIdentity(Builder& /*b*/, Operation* op) {
  auto is = [&](unsigned operand, double number) {
    return splatOf(op->getOperand(operand)) == number;
  };
  if ((mlir::isa<AddOp, SubOp>(op) && is(1, 0)) || (mlir::isa<MulOp, DivOp>(op) && is(1, 1)))
    return op->getOperand(0);
  if ((mlir::isa<AddOp>(op) && is(0, 0)) || (mlir::isa<MulOp>(op) && is(0, 1)))
    return op->getOperand(1);
  if (mlir::isa<SelectOp>(op) && splatOf(op->getOperand(0)))
    return op->getOperand(is(0, 0) ? 2 : 1);
  return {};
}

/// Widening is exact, so narrowing again gives back the original.
Value dropRoundTrip(Builder& /*b*/, Operation* op) {
  auto inner = mlir::isa<CastOp>(op) ? op->getOperand(0).getDefiningOp<CastOp>() : nullptr;
  const Type type = op->getResult(0).getType();
  return inner && inner.getX().getType() == type && isHalf(elementOf(inner.getX())) ? inner.getX()
                                                                                    : Value();
}

Value mergeViews(Builder& b, Operation* op) {
  if (!mlir::isa<ReshapeOp, TransposeOp, BroadcastOp>(op))
    return {};
  Operation* inner = op->getOperand(0).getDefiningOp();
  if (!inner || inner->getName() != op->getName())
    return {};
  const Value x = inner->getOperand(0);
  if (auto outer = mlir::dyn_cast<TransposeOp>(op))
    return b.transpose(x, llvm::map_to_vector(outer.getOrder(), [&](int64_t axis) {
                         return mlir::cast<TransposeOp>(inner).getOrder()[axis];
                       }));
  const ArrayRef<int64_t> shape = shapeOf(op->getResult(0));
  return mlir::isa<ReshapeOp>(op) ? b.reshape(x, shape) : b.broadcast(x, shape);
}

bool swapsLastTwo(ArrayRef<int64_t> order) {
  const int64_t batch = std::ssize(order) - 2;
  return batch >= 0 && order.back() == batch && llvm::equal(order.drop_back(2), llvm::seq(batch));
}

/// (a b)^T = b^T a^T, so a weight's gradient is made in the weight's own layout.
Value transposeProduct(Builder& b, Operation* op) {
  auto transpose = mlir::dyn_cast<TransposeOp>(op);
  if (!transpose || !swapsLastTwo(transpose.getOrder()))
    return {};
  if (auto product = soleProducer<MatmulOp>(transpose.getX());
      product && product.getExtras().empty()) {
    Builder inside = Builder::before(product);
    inside.setListener(b.getListener());
    const Value lhs = inside.transpose(product.getRhs());
    return inside.matmul(lhs, inside.transpose(product.getLhs()), {}, elementOf(product));
  }
  if (auto outer = soleProducer<GroupedOuterOp>(transpose.getX())) {
    Builder inside = Builder::before(outer);
    inside.setListener(b.getListener());
    const Value lhs = inside.transpose(outer.getRhs());
    return Grouped::of(outer)->outer(inside, lhs, inside.transpose(outer.getLhs()),
                                     elementOf(outer));
  }
  // A weight that is used several times has a sum of products.
  auto sum = soleProducer<AddOp>(transpose.getX());
  if (!sum || !(soleProducer<MatmulOp>(sum.getRhs()) || soleProducer<GroupedOuterOp>(sum.getRhs())))
    return {};
  Builder inside = Builder::before(sum);
  inside.setListener(b.getListener());
  const Term lhs = inside.transpose(sum.getLhs());
  return lhs + inside.transpose(sum.getRhs());
}

/// A tied embedding's two gradients need no second table of zeros.
Value scatterOntoSum(Builder& b, Operation* op) {
  if (!mlir::isa<AddOp>(op))
    return {};
  for (unsigned side : {0, 1})
    if (auto scatter = soleProducer<ScatterAddOp>(op->getOperand(side));
        scatter && splatOf(scatter.getBase()) == 0.0)
      return b.apply<ScatterAddOp>(scatter.getType(), op->getOperand(1 - side),
                                   scatter.getIndices(), scatter.getUpdates());
  return {};
}

constexpr std::array<Rule, 6> kRules = {foldSplats, dropIdentity,     dropRoundTrip,
                                        mergeViews, transposeProduct, scatterOntoSum};

struct ApplyRules : mlir::OpInterfaceRewritePattern<Primitive> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  mlir::LogicalResult matchAndRewrite(Primitive op,
                                      mlir::PatternRewriter& rewriter) const override {
    Builder b = Builder::before(op);
    b.setListener(rewriter.getListener());
    for (Rule rule : kRules) {
      if (const Value simpler = rule(b, op)) {
        rewriter.replaceOp(op, simpler);
        return mlir::success();
      }
    }
    return mlir::failure();
  }
};

/// The pieces of concats along one axis that are not zeros, by where they start.
class Pieces {
public:
  explicit Pieces(int64_t axis) : axis_(axis) {}

  size_t size() const { return byStart_.size(); }

  /// Adds nothing unless `term` is such a concat, with no other use and no piece that overlaps.
  bool add(Value term) {
    auto concat = soleProducer<ConcatOp>(term);
    if (!concat || std::cmp_not_equal(concat.getAxis(), axis_))
      return false;
    std::map<int64_t, Value> own;
    int64_t end = 0;
    for (Value piece : concat.getPieces()) {
      const int64_t start = std::exchange(end, end + shapeOf(piece)[axis_]);
      if (splatOf(piece) == 0.0)
        continue;
      if (const auto next = byStart_.lower_bound(end);
          next != byStart_.begin() && endOf(*std::prev(next)) > start)
        return false;
      own[start] = piece;
    }
    byStart_.merge(own);
    return true;
  }

  /// Concatenates the pieces, with zeros between them, into the shape of `whole`.
  Value join(Builder& b, Value whole) const {
    SmallVector<Value> pieces;
    int64_t end = 0;
    auto padTo = [&](int64_t start) {
      Dims shape(shapeOf(whole));
      shape[axis_] = start - end;
      if (start > end)
        pieces.push_back(b.constant(shape, elementOf(whole), 0));
    };
    for (const auto& placed : byStart_) {
      padTo(placed.first);
      pieces.push_back(placed.second);
      end = endOf(placed);
    }
    padTo(shapeOf(whole)[axis_]);
    return b.concat(pieces, axis_);
  }

private:
  int64_t endOf(std::pair<int64_t, Value> placed) const {
    return placed.first + shapeOf(placed.second)[axis_];
  }

  int64_t axis_;
  std::map<int64_t, Value> byStart_;
};

/// The gradients of slices that do not overlap sit side by side.
struct JoinPaddedPieces : mlir::OpRewritePattern<AddOp> {
  using OpRewritePattern::OpRewritePattern;

  /// From this many pieces on, the sums that follow are joined at once. Joined one by one, each sum
  /// would copy all the pieces.
  static constexpr size_t kManyPieces = 32;

  mlir::LogicalResult matchAndRewrite(AddOp first, mlir::PatternRewriter& rewriter) const override {
    auto concat = first.getLhs().getDefiningOp<ConcatOp>();
    Pieces pieces(concat ? concat.getAxis() : 0);
    if (!pieces.add(first.getLhs()) || !pieces.add(first.getRhs()))
      return mlir::failure();
    SmallVector<AddOp> sums = {first};
    while (pieces.size() >= kManyPieces && sums.back()->hasOneUse()) {
      mlir::OpOperand& use = *sums.back()->use_begin();
      auto next = mlir::dyn_cast<AddOp>(use.getOwner());
      if (!next || !pieces.add(next->getOperand(1 - use.getOperandNumber())))
        break;
      sums.push_back(next);
    }
    Builder b = Builder::before(sums.back());
    b.setListener(rewriter.getListener());
    rewriter.replaceAllUsesWith(sums.back().getResult(), pieces.join(b, first));
    for (const AddOp sum : llvm::reverse(sums))
      rewriter.eraseOp(sum);
    return mlir::success();
  }
};

/// The 16-bit value that `value` is a widening of, under the same views; null if there is none.
Value beforeWidening(Builder& b, Value value) {
  Operation* op = value.getDefiningOp();
  if (auto cast = mlir::dyn_cast_or_null<CastOp>(op))
    return isHalf(elementOf(cast.getX())) ? cast.getX() : Value();
  const Value narrow =
      mlir::isa_and_nonnull<View>(op) ? beforeWidening(b, op->getOperand(0)) : Value();
  if (!narrow)
    return {};
  Operation* view = b.clone(*op);
  view->setOperand(0, narrow);
  view->getResult(0).setType(typeOf(value).clone(elementOf(narrow)));
  return view->getResult(0);
}

/// A loop's rows are in memory, so they are widened after they have moved, and a splat has none.
template <class Op> struct ShrinkRows : mlir::OpRewritePattern<Op> {
  using mlir::OpRewritePattern<Op>::OpRewritePattern;

  mlir::LogicalResult matchAndRewrite(Op op, mlir::PatternRewriter& rewriter) const override {
    Builder b = Builder::before(op);
    b.setListener(rewriter.getListener());
    if (const std::optional<double> splat = splatOf(op->getOperand(1))) {
      rewriter.replaceOp(op, Value(b.like(op, *splat)));
    } else if (const Value narrow = beforeWidening(b, op->getOperand(1))) {
      Operation* moved = b.clone(*op);
      moved->setOperand(1, narrow);
      moved->getResult(0).setType(typeOf(op).clone(elementOf(narrow)));
      rewriter.replaceOp(op, Value(b.cast(moved->getResult(0), elementOf(op))));
    } else {
      return mlir::failure();
    }
    return mlir::success();
  }
};

/// Ops are duplicates whatever recompute regions they are in. Merging decides the order in which
/// gradients add up, and that order must not depend on the plan.
struct Duplicates : llvm::DenseMapInfo<Operation*> {
  using Equivalence = mlir::OperationEquivalence;
  static constexpr auto kFlags = static_cast<Equivalence::Flags>(
      unsigned{Equivalence::IgnoreLocations} | unsigned{Equivalence::IgnoreDiscardableAttrs});

  static unsigned getHashValue(Operation* op) {
    return Equivalence::computeHash(op, Equivalence::directHashValue, Equivalence::ignoreHashValue,
                                    kFlags);
  }
  static bool isEqual(Operation* a, Operation* b) {
    for (Operation* op : {a, b})
      if (op == getEmptyKey() || op == getTombstoneKey())
        return a == b;
    return a->hasAttr(kFp32) == b->hasAttr(kFp32) &&
           a->hasAttr(kBackward) == b->hasAttr(kBackward) &&
           Equivalence::isEquivalentTo(a, b, kFlags);
  }
};

void mergeDuplicates(mlir::Block& block) {
  llvm::DenseSet<Operation*, Duplicates> known;
  for (Operation& op : llvm::make_early_inc_range(block.without_terminator())) {
    // Loops and carries that start alike need not go on alike.
    if (!mlir::isPure(&op) || mlir::isa<ScanOp, CarryOp>(op))
      continue;
    if (auto [original, isNew] = known.insert(&op); !isNew) {
      op.replaceAllUsesWith(*original);
      op.erase();
    }
  }
}

} // namespace

void simplify(mlir::ModuleOp module) {
  mlir::RewritePatternSet patterns(module.getContext());
  patterns.add<ApplyRules>(module.getContext(), /*benefit=*/2);
  patterns.add<JoinPaddedPieces, ShrinkRows<UnstackOp>, ShrinkRows<StackOp>>(module.getContext());
  const mlir::FrozenRewritePatternSet rules(std::move(patterns));
  // No op has a folder, and trying to fold a concat reads all its pieces whenever one changes.
  const auto config = mlir::GreedyRewriteConfig()
                          .setUseTopDownTraversal()
                          .enableFolding(false)
                          .setRegionSimplificationLevel(mlir::GreedySimplifyRegionLevel::Disabled);
  for (Function entry : module.getOps<Function>()) {
    // The rewrite rules count uses, so dead users are erased first.
    eraseDeadOps(entry.front());
    (void)mlir::applyPatternsGreedily(entry, rules, config);
    mergeDuplicates(entry.front());
  }
}

} // namespace ingot::passes
