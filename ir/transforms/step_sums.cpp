#include "ir/transforms/step_sums.h"

namespace ingot::ir {
namespace {

/// A product of this depth is worth the traffic of its total, and its factors may be large.
constexpr int64_t kDeepProduct = 256;

/// The sum behind a term such as a bias's gradient, or null.
ReduceOp sumBehind(Value term) {
  auto reshape = term.getDefiningOp<ReshapeOp>();
  auto sum = (reshape ? reshape.getX() : term).getDefiningOp<ReduceOp>();
  return sum && sum.getReducer() == Reducer::sum ? sum : nullptr;
}

/// [batch..., depth, n] at each position, as [batch..., positions x depth, n].
Value joinDepths(Builder& b, Value end, Value factor) {
  const Value all = stack(b, end, factor);
  Dims order(llvm::to_vector(llvm::seq(rankOf(all))));
  std::rotate(order.begin(), order.begin() + 1, order.end() - 2);
  Dims shape(shapeOf(factor));
  shape.end()[-2] *= shapeOf(all).front();
  return b.reshape(b.transpose(all, order), shape);
}

Value joinRows(Builder& b, Value end, Value value) {
  const Value all = stack(b, end, value);
  Dims shape(shapeOf(value));
  shape.front() *= shapeOf(all).front();
  return b.reshape(all, shape);
}

} // namespace

Term stack(Builder& b, Value end, Value value) {
  auto scan = end.getDefiningOp<EndScanOp>().getScan().getDefiningOp<ScanOp>();
  Dims shape = {static_cast<int64_t>(scan.getSteps())};
  llvm::append_range(shape, shapeOf(value));
  return b.apply<StackOp>(typeOf(value).clone(shape), end, value);
}

Term unstack(Builder& b, Value scan, Value rows) {
  return b.apply<UnstackOp>(typeOf(rows).clone(shapeOf(rows).drop_front()), scan, rows);
}

llvm::DenseSet<Value> summedAfterwards(ArrayRef<Value> terms) {
  llvm::DenseSet<Value> chosen;
  llvm::DenseSet<Value> stacked;
  for (const Value term : terms) {
    if (auto product = term.getDefiningOp<MatmulOp>();
        product && product.getExtras().empty() && shapeOf(product.getLhs()).back() < kDeepProduct) {
      chosen.insert(term);
      stacked.insert(product.getRhs());
    } else if (auto scatter = term.getDefiningOp<ScatterAddOp>();
               scatter && splatOf(scatter.getBase()) == 0.0) {
      chosen.insert(term);
    }
  }
  for (const Value term : terms)
    if (ReduceOp sum = sumBehind(term); sum && stacked.contains(sum.getX()))
      chosen.insert(term);
  return chosen;
}

Value sumAfterwards(Value term, Value end, Operation* place) {
  Builder b = Builder::before(term.getDefiningOp());
  b.setInsertionPoint(place);
  if (auto product = term.getDefiningOp<MatmulOp>()) {
    const Value lhs = b.transpose(joinDepths(b, end, b.transpose(product.getLhs())));
    return b.matmul(lhs, joinDepths(b, end, product.getRhs()));
  }
  if (auto scatter = term.getDefiningOp<ScatterAddOp>()) {
    const Value indices = joinRows(b, end, scatter.getIndices());
    return b.apply<ScatterAddOp>(term.getType(), scatter.getBase(), indices,
                                 joinRows(b, end, scatter.getUpdates()));
  }
  ReduceOp sum = sumBehind(term);
  Dims axes = afterNewAxis(sum.getAxes());
  axes.insert(axes.begin(), 0);
  return b.reshape(b.reduce(Reducer::sum, stack(b, end, sum.getX()), axes), shapeOf(term));
}

} // namespace ingot::ir
