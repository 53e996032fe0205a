#include "passes/fusion/roots.h"

#include "ir/analysis/library_attention.h"
#include "ir/stages.h"
#include "passes/plan/overlap.h"

namespace ingot::passes {
namespace {

// Costs are in simple vector operations. Storing an f32 and loading it again from beyond the cache
// takes about as long as this many.
constexpr int kCostOfStoring = 80;
/// Work up to this cost is repeated for every element that a value is broadcast to.
constexpr int kNegligibleCost = 4;
/// Bounds a kernel's size, and the depth to which the compiler recurses.
constexpr int kGreatestCost = 400;
/// Bounds the values in one expression, since views cost nothing.
constexpr size_t kMostValues = 512;

/// Whether the only users are the two slices that `Builder::reduceBlocks` takes: the whole blocks
/// and the remainder.
bool isReducedInBlocks(Value value) {
  auto isReduced = [](Operation* user) {
    while (mlir::isa<SliceOp, ReshapeOp>(user) && user->hasOneUse())
      user = *user->user_begin();
    return mlir::isa<ReduceOp>(user);
  };
  return value.hasNUses(2) && llvm::all_of(value.getUsers(), llvm::IsaPred<SliceOp>) &&
         llvm::any_of(value.getUsers(), isReduced) &&
         countOf(value.user_begin()->getResult(0)) +
                 countOf(std::next(value.user_begin())->getResult(0)) ==
             countOf(value);
}

/// A lowered accumulation uses its value twice: alone, and in a sum.
bool hasSeveralUsers(Value value) {
  auto sum = value.hasOneUse() ? mlir::dyn_cast<AccumulateOp>(*value.user_begin()) : nullptr;
  return (sum && sum.getValue() == value) ||
         (!llvm::all_equal(value.getUsers()) && !isReducedInBlocks(value));
}

/// Whether an op adds a matmul's result to another's, or to a sum.
bool addsProducts(Operation* op) {
  auto sourceOf = [&](unsigned side) { return stripViews(op->getOperand(side)).getDefiningOp(); };
  if (!mlir::isa<AddOp>(op))
    return false;
  return llvm::any_of(std::array{0, 1}, [&](unsigned side) {
    return mlir::isa_and_nonnull<MatmulOp>(sourceOf(side)) &&
           mlir::isa_and_nonnull<MatmulOp, AddOp>(sourceOf(1 - side));
  });
}

/// What an update_rows computes in its own rows alone. To store any of it would take all rows.
llvm::SetVector<Value> valuesOfNamedRows(Function entry) {
  llvm::SetVector<Value> values;
  for (UpdateRowsOp update : entry.getOps<UpdateRowsOp>())
    values.insert(update.getValues());
  for (size_t next = 0; next < values.size(); ++next)
    if (Operation* op = values[next].getDefiningOp(); op && !anchorKind(op))
      for (const Value operand : op->getOperands())
        if (countOf(operand) > 1)
          values.insert(operand);
  return values;
}

} // namespace

std::optional<FusionKind> anchorKind(Operation* op) {
  auto primitive = mlir::dyn_cast<Primitive>(op);
  return primitive ? primitive.anchorKind() : std::nullopt;
}

Roots::Roots(Function entry, const Scans& scans, const Target& target, bool fuse) {
  for (Operation& op : entry.front()) {
    if (mlir::isa<View>(op)) {
      const Value source = viewed(op.getOperand(0));
      viewed_[op.getResult(0)] = source;
    }
    if (anchorKind(&op)) {
      roots_.insert_range(op.getResults());
      storeOperandsOfAnchor(&op);
      if (!target.fusesIntoMatmul)
        storeOperandsOfLibraryCall(&op);
    } else if (addsProducts(&op)) {
      // Left to its last user, a long sum would keep every product in memory.
      roots_.insert(op.getResult(0));
    } else if (mlir::isa<CopyOp>(op) || (!fuse && mlir::isa<Primitive>(op))) {
      if (!mlir::isa<View, ConstantOp, ConcatOp>(op))
        roots_.insert(op.getResult(0));
    }
  }
  for (const Loop& loop : scans.loops())
    for (Operation* op : loop.body)
      storeSharedBySteps(op, scans, target);
  const llvm::SetVector<Value> sparse = valuesOfNamedRows(entry);
  for (Operation& op : entry.front())
    if (op.getNumResults() == 1 && !isLeaf(op.getResult(0)) && !sparse.contains(op.getResult(0)))
      storeIfCostly(op.getResult(0));

  // Finally, store whatever an index map cannot express. Each new root is an earlier op, so the
  // loop checks it too.
  do {
    for (Operation& op : llvm::reverse(entry.front()))
      if (op.getNumResults() > 0 && contains(op.getResult(0)))
        while (const Value obstacle = reads(op.getResult(0), ownPlace(op.getResult(0))).obstacle)
          roots_.insert(obstacle);
  } while (storeAwkwardHeads(entry));
}

/// The library must get its attention under every plan, so heads that it cannot address are copied.
bool Roots::storeAwkwardHeads(Function entry) {
  const size_t before = roots_.size();
  for (Operation& op : entry.front())
    if (goesToLibrary(&op))
      for (const Value heads : headOperandsOf(&op))
        if (!isLeaf(heads) && !libraryCanAddress(reads(heads, ownPlace(heads)).leaves.front().at))
          roots_.insert(heads);
  return roots_.size() > before;
}

bool Roots::isBuffer(Value value) {
  Operation* op = value.getDefiningOp();
  return !op || mlir::isa<ReadOp, ConcatOp, HandOverOp, ReceiveOp>(op) || isScanOp(op) ||
         isAsynchronous(op) || (mlir::isa<ConstantOp>(op) && !splatOf(value));
}

Layout Roots::ownPlace(Value root) {
  if (auto reduce = root.getDefiningOp<ReduceOp>())
    return Layout::reduced(shapeOf(reduce.getX()), reduce.getAxes().front());
  return Layout::dense(shapeOf(root));
}

Indexing Roots::reads(Value root, const Layout& at) const {
  return indexingOf({root, at}, [&](Value value) { return isLeaf(value); });
}

Value Roots::compactForm(Value value) const {
  value = viewed(value);
  auto cast = value.getDefiningOp<CastOp>();
  return cast && isHalf(elementOf(cast.getX())) ? viewed(cast.getX()) : value;
}

void Roots::store(Value value) {
  value = compactForm(value);
  if (!isBuffer(value) && !splatOf(value))
    roots_.insert(value);
}

/// An anchor may load each element of an operand many times, so it computes none of them.
void Roots::storeOperandsOfAnchor(Operation* op) {
  if (mlir::isa<UpdateRowsOp>(op)) // It loads an element once at the most.
    return;
  const Value result = op->getResult(0);
  const auto accesses = operandAccesses({result, ownPlace(result)});
  for (auto [position, access] : llvm::enumerate(*accesses)) {
    // Attention needs each element of its mask and bias once, and they are the size of the scores.
    const bool perScore = anchorKind(op) == FusionKind::attention &&
                          mlir::cast<Primitive>(op).dimensionRule().operands[position] ==
                              DimensionRule::parse("bhqk").operands.front();
    // Rounding a weight while it is loaded saves a second copy of the model.
    auto cast = compactForm(access.value).getDefiningOp<CastOp>();
    const bool roundsBuffer = cast && isBuffer(stripViews(cast.getX()));
    if (perScore)
      storeTransposedHeads(access.value);
    else if (access.foreign && !roundsBuffer)
      store(access.value);
  }
}

/// A relative position bias is looked up as [queries, keys, heads]. Attention takes one head at a
/// time, and would gather each element. What is much larger than its sources is not stored.
void Roots::storeTransposedHeads(Value perScore) {
  llvm::SmallSetVector<Value, 32> expression;
  expression.insert(perScore);
  for (size_t i = 0; i < expression.size(); ++i) {
    const Value part = expression[i];
    if (isLeaf(part))
      continue;
    auto transpose = part.getDefiningOp<TransposeOp>();
    if (transpose && rankOf(part) > 2 && shapeOf(transpose.getX()).back() > 1 &&
        !llvm::is_contained(transpose.getOrder().take_back(2), rankOf(part) - 1) &&
        countOf(part) <= countOf(compactForm(part)) &&
        expenseOf(part).bytes >= static_cast<double>(bytesOf(elementOf(compactForm(part)))))
      roots_.insert(part);
    else
      expression.insert_range(part.getDefiningOp()->getOperands());
  }
}

/// A library call or a tensor-core kernel neither rounds nor widens what it loads, and takes even a
/// constant from memory.
void Roots::storeOperandsOfLibraryCall(Operation* op) {
  const PrecisionRule rule = mlir::cast<Primitive>(op).precisionRule();
  if (rule.kind != PrecisionClass::contraction)
    return;
  for (unsigned position : rule.halfOperands)
    if (position < op->getNumOperands() && !isBuffer(stripViews(op->getOperand(position))))
      roots_.insert(stripViews(op->getOperand(position)));
  // A library's matrix has one stride for its rows and one for its columns.
  if (const Value left = op->getOperand(0); mlir::isa<MatmulOp>(op) && !isLeaf(left))
    while (const Value obstacle = reads(left, ownPlace(left)).obstacle)
      roots_.insert(obstacle);
}

/// What a loop's steps share is computed once, before the loop. A product that packs its right
/// operand gets that in the layout that is quickest to pack.
void Roots::storeSharedBySteps(Operation* op, const Scans& scans, const Target& target) {
  for (mlir::OpOperand& use : op->getOpOperands()) {
    const Value shared = use.get();
    if (scans.varies(shared) || isLeaf(shared) || splatOf(shared))
      continue;
    if (mlir::isa<MatmulOp>(op) && use.getOperandNumber() == 1 && target.fusesIntoMatmul &&
        countOf(shared) <= countOf(viewed(shared)))
      roots_.insert(shared);
    else if (expenseOf(shared).operations > kNegligibleCost)
      store(shared);
  }
}

void Roots::storeIfCostly(Value value) {
  const Expense cost = expenseOf(value);
  const auto elementBytes = static_cast<double>(bytesOf(elementOf(compactForm(value))));
  // Computing again must neither take long nor keep more memory alive than the value itself would.
  const bool sharedAndCostly = hasSeveralUsers(value) && (cost.operations > kCostOfStoring ||
                                                          cost.bytes > 1.5 * elementBytes);
  const bool repeatedAndCostly = cost.operations > kNegligibleCost &&
                                 llvm::any_of(value.getUsers(), llvm::IsaPred<BroadcastOp>);
  if (sharedAndCostly || repeatedAndCostly || cost.operations > kGreatestCost)
    store(value);
  if (cost.values > kMostValues)
    roots_.insert(value);
}

Roots::Expense Roots::expenseOf(Value value) const {
  Expense cost;
  const auto elements = static_cast<double>(countOf(compactForm(value)));
  llvm::SmallSetVector<Value, 32> expression;
  expression.insert(value);
  for (size_t i = 0; i < expression.size(); ++i) {
    const Value part = expression[i];
    if (isLeaf(part)) {
      const double share = std::min(static_cast<double>(countOf(part)) / elements, 1.0);
      cost.bytes += share * static_cast<double>(bytesOf(elementOf(part)));
    } else {
      cost.operations += costOf(part.getDefiningOp()).operations;
      expression.insert_range(part.getDefiningOp()->getOperands());
    }
  }
  cost.values = expression.size();
  return cost;
}

} // namespace ingot::passes
