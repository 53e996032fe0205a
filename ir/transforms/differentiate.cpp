#include "ir/transforms/differentiate.h"

#include "ir/transforms/plain_attention.h"
#include "ir/transforms/step_sums.h"

namespace ingot::ir {
namespace {

/// Where the gradient of `value` goes next. To a `grad` in the body of a loop that has no end yet,
/// the loop's rows and carries are constants.
SmallVector<Value> nextInFlow(Value value) {
  Operation* op = value.getDefiningOp();
  SmallVector<Value> next;
  if (auto primitive = mlir::dyn_cast_or_null<Primitive>(op)) {
    for (mlir::OpOperand& use : op->getOpOperands())
      if (primitive.passesGradient(use.getOperandNumber()))
        next.push_back(use.get());
  } else if (mlir::isa_and_nonnull<StackOp, LastOp>(op) ||
             (mlir::isa_and_nonnull<UnstackOp, CarryOp>(op) && endOf(op->getOperand(0)))) {
    next.push_back(op->getOperand(1));
    if (auto carry = mlir::dyn_cast<CarryOp>(op))
      next.push_back(carry.next());
  }
  return next;
}

} // namespace

llvm::SetVector<Value> gradientCone(Value result) {
  llvm::SetVector<Value> cone;
  cone.insert(result);
  for (size_t next = 0; next < cone.size();)
    cone.insert_range(nextInFlow(cone[next++]));
  return cone;
}

void Differentiator::findActive(Value result, ArrayRef<Value> sources) {
  const llvm::SetVector<Value> cone = gradientCone(result);
  llvm::DenseMap<Value, SmallVector<Value, 2>> feeds;
  for (const Value value : cone)
    for (const Value operand : nextInFlow(value))
      feeds[operand].push_back(value);
  SmallVector<Value> stack(sources);
  while (!stack.empty())
    if (const Value value = stack.pop_back_val();
        cone.contains(value) && active_.insert(value).second)
      stack.append(feeds.lookup(value));
}

void Differentiator::run(Value result, Value seed, ArrayRef<Value> sources) {
  findActive(result, sources);
  if (!active_.contains(result))
    return;
  gradients_[result] = seed;
  for (Operation* op : llvm::reverse(scans_.order())) {
    if (mlir::isa<EndScanOp>(op))
      stepBackThrough(scans_.loopEndedBy(op->getResult(0)));
    else if (!scans_.varies(op))
      stepBack(op);
  }
}

Builder Differentiator::builderFor(Operation* op) const {
  Builder b = Builder::before(op);
  b.setInsertionPoint(place_);
  annotate(b);
  return b;
}

bool Differentiator::hasGradient(Operation* op) const {
  return llvm::any_of(op->getResults(), [&](Value result) { return gradients_.contains(result); });
}

void Differentiator::add(Builder& b, Value value, Value share) {
  if (!share || !active_.contains(value))
    return;
  if (isInLoop_ && !scans_.varies(value) && !standIns_.contains(value.getDefiningOp())) {
    stepTerms_.emplace_back(value, share);
    return;
  }
  Value& total = gradients_[value];
  total = total ? Value(b(total) + share) : share;
}

void Differentiator::stepBack(Operation* op) {
  if (!hasGradient(op))
    return;
  Builder b = builderFor(op);
  const Value gradient = gradientOf(op->getResult(0));
  if (onGradient && gradient)
    onGradient(b, op->getResult(0), gradient);

  if (auto last = mlir::dyn_cast<LastOp>(op)) {
    Value& total = lastGradients_[last.getCarry()];
    total = total ? Value(b(total) + gradient) : gradient;
  } else if (auto rows = mlir::dyn_cast<StackOp>(op)) {
    const Value value = rows.getValue();
    const Loop* loop = scans_.loopOf(value);
    add(b, value,
        loop ? unstack(b, ScanOp(loop->scan), gradient)
             : b.reshape(b.reduce(Reducer::sum, gradient, {0}), shapeOf(value)));
  } else if (auto attention = mlir::dyn_cast<AttentionGradOp>(op)) {
    stepBackThrough(b, attention);
  } else if (auto primitive = mlir::dyn_cast<Primitive>(op); primitive && gradient) {
    const Gradients shares = primitive.derive(b, b(gradient));
    for (auto [use, share] : llvm::zip(op->getOpOperands(), shares))
      if (primitive.passesGradient(use.getOperandNumber()))
        add(b, use.get(), share);
  }
}

/// No kernel has this derivative, so it is that of the same gradients in plain ops.
void Differentiator::stepBackThrough(Builder& b, AttentionGradOp op) {
  Operation* const before = place_->getPrevNode();
  const SmallVector<Value> plain = plainGradients(b, op);
  SmallVector<Operation*> standIns;
  for (Operation* own = before->getNextNode(); own != place_; own = own->getNextNode()) {
    standIns.push_back(own);
    standIns_.insert(own);
    const Value result = own->getResult(0);
    if (llvm::any_of(nextInFlow(result), [&](Value x) { return active_.contains(x); }))
      active_.insert(result);
  }
  for (auto [result, same] : llvm::zip(op.getResults(), plain))
    add(b, same, gradientOf(result));
  for (Operation* own : llvm::reverse(standIns))
    stepBack(own);
}

void Differentiator::stepBackThrough(const Loop& loop) {
  EndScanOp end = loop.end;
  if (llvm::none_of(loop.body, [&](Operation* op) {
        return hasGradient(op) || lastGradients_.contains(op->getResult(0));
      }))
    return;
  Builder b = builderFor(end);
  SmallVector<Value> after = contributors_.lookup(&loop);
  after.push_back(end);
  const Value scan = b.apply<ScanOp>(end.getType(), after, loop.steps(), !loop.isReverse());

  isInLoop_ = true;
  llvm::MapVector<Value, Value> carryGradients;
  for (auto [carry, next] : llvm::zip(end.getCarries(), end.getNexts())) {
    if (!active_.contains(carry))
      continue;
    const Value last = lastGradients_.lookup(carry);
    const Value gradient =
        b.apply<CarryOp>(carry.getType(), scan, last ? last : Value(b.like(carry, 0)));
    add(b, next, carryGradients[carry] = gradient);
  }
  for (Operation* op : llvm::reverse(loop.body))
    stepBack(op);
  isInLoop_ = false;

  SmallVector<Value> carries;
  SmallVector<Value> nexts;
  /// The values outside the loop whose gradients are the last values of `carries`.
  SmallVector<Value> targets;
  for (auto [carry, gradient] : carryGradients) {
    carries.push_back(gradient);
    nexts.push_back(gradientOf(carry) ? gradientOf(carry) : b.like(carry, 0));
    targets.push_back(carry.getDefiningOp<CarryOp>().getInitial());
  }
  const auto terms = std::exchange(stepTerms_, {});
  const llvm::DenseSet<Value> later =
      summedAfterwards(llvm::to_vector(llvm::make_second_range(terms)));
  llvm::MapVector<Value, Value> sums;
  for (auto [shared, term] : terms)
    if (!later.contains(term))
      sums[shared] = sums.lookup(shared) ? Value(b(sums.lookup(shared)) + term) : term;
  for (auto [shared, term] : sums) {
    const Term total = b.apply<CarryOp>(shared.getType(), scan, b.like(shared, 0));
    carries.push_back(total);
    nexts.push_back(total + term);
    targets.push_back(shared);
  }

  const Value done = b.apply<EndScanOp>(end.getType(), scan, carries, nexts);
  for (const Loop* earlier : loop.earlier)
    contributors_[earlier].push_back(done);
  for (auto [target, carry] : llvm::zip(targets, carries))
    add(b, target, b.apply<LastOp>(carry.getType(), done, carry));
  for (auto [shared, term] : terms)
    if (later.contains(term))
      add(b, shared, sumAfterwards(term, done, place_));
  for (Operation* op : loop.body)
    if (auto row = mlir::dyn_cast<UnstackOp>(op); row && hasGradient(op))
      add(b, row.getRows(), stack(b, done, gradientOf(row)));
}

} // namespace ingot::ir
