#include "ir/transforms/plain_attention.h"

#include "ir/analysis/indexing.h"

#include <cmath>

namespace ingot::ir {
namespace {

/// A size of head that every back end has a kernel for.
constexpr int64_t kKeysAtOnce = 64;

/// Between [B, T, H, D] and [B, H, T, D].
Term swapTimeAndHeads(Builder& b, Value x) { return b.transpose(x, {0, 2, 1, 3}); }

/// [B, K, G, D] as [B, H, K, D].
Term forEachHead(Builder& b, Value x, int64_t heads) {
  const ArrayRef<int64_t> s = shapeOf(x);
  const Value groups = b.reshape(swapTimeAndHeads(b, x), {s[0], s[2], 1, s[1], s[3]});
  return b.reshape(b.broadcast(groups, {s[0], s[2], heads / s[2], s[1], s[3]}),
                   {s[0], heads, s[1], s[3]});
}

/// The reverse, which sums the heads of each group into the shape of `model`.
Term forEachGroup(Builder& b, Value x, Value model) {
  const ArrayRef<int64_t> s = shapeOf(model);
  const Value groups = b.reshape(x, {s[0], s[2], shapeOf(x)[1] / s[2], s[1], s[3]});
  return swapTimeAndHeads(b,
                          b.reshape(b.reduce(Reducer::sum, groups, {2}), {s[0], s[2], s[1], s[3]}));
}

/// What dropout has multiplied each probability by, [B, H, Q, K]. Only attention can draw those
/// bits: with equal scores and one-hot values, its result is zero where it has dropped a key.
Term keptFactors(Builder& b, AttentionGradOp op) {
  auto forward = stripViews(op.getLse()).getDefiningOp<AttentionOp>();
  const int64_t keys = shapeOf(op.getK())[1];
  Dims values(shapeOf(op.getV()));
  Dims results(shapeOf(op.getDOut()));
  values.back() = results.back() = kKeysAtOnce;
  SmallVector<Value> pieces;
  for (int64_t first = 0; first < keys; first += kKeysAtOnce) {
    const Value key = b.iota(values, 3) + static_cast<double>(first);
    const Value oneHot = b.cast(b.compare(Comparison::eq, b.iota(values, 1), key), b.getF32Type());
    const Value noQueries = b.like(op.getQ(), 0);
    const Value noKeys = b.like(op.getK(), 0);
    auto probe = mlir::cast<AttentionOp>(b.clone(*forward));
    b.annotate(probe);
    probe.getQMutable().assign(noQueries);
    probe.getKMutable().assign(noKeys);
    probe.getVMutable().assign(oneHot);
    probe.getBiasMutable().clear();
    probe.getOut().setType(typeOf(oneHot).clone(results));
    const Value isKept = b.compare(Comparison::ne, probe.getOut(), 0.0);
    pieces.push_back(b.slice(isKept, 3, 0, std::min(kKeysAtOnce, keys - first)));
  }
  return b.cast(swapTimeAndHeads(b, b.concat(pieces, 3)), b.getF32Type()) *
         (1 / (1 - op.getDropout().convertToDouble()));
}

/// `scores`, with -infinity for the keys that a query does not see.
Term hideKeys(Builder& b, AttentionGradOp op, Term scores) {
  const ArrayRef<int64_t> shape = shapeOf(scores);
  const Value hidden = b.like(scores, -HUGE_VAL);
  const Value query = b.iota(shape, 2);
  const Term ahead = b.iota(shape, 3) - query;
  if (op.getCausal())
    scores = b.select(b.compare(Comparison::le, ahead, 0.0), scores, hidden);
  if (const auto window = static_cast<double>(op.getWindow()); window > 0) {
    scores = b.select(b.compare(Comparison::lt, ahead, window), scores, hidden);
    scores = b.select(b.compare(Comparison::gt, ahead, -window), scores, hidden);
  }
  return op.getMask() ? b.select(op.getMask(), scores, hidden) : scores;
}

/// The shift only keeps the powers in range, since they are divided by their own sum.
Term softmax(Builder& b, AttentionGradOp op, Term scores) {
  const Value shift = b.apply<StopGradientOp>(b(op.getMaximum()) + op.getLse());
  Dims column(shapeOf(scores));
  column.back() = 1;
  const Term powers = b.apply<ExpOp>(scores - b.reshape(b.transpose(shift, {0, 2, 1}), column));
  const Value total = b.reduce(Reducer::sum, powers, {3});
  const Value one = b.like(total, 1);
  return powers / b.select(b.compare(Comparison::eq, total, 0.0), one, total);
}

} // namespace

SmallVector<Value> plainGradients(Builder& b, AttentionGradOp op) {
  const int64_t heads = shapeOf(op.getQ())[2];
  const double scale = op.getScale().convertToDouble();
  const Value q = swapTimeAndHeads(b, op.getQ());
  const Value k = forEachHead(b, op.getK(), heads);
  const Value v = forEachHead(b, op.getV(), heads);
  const Value dOut = swapTimeAndHeads(b, op.getDOut());

  Term scores = b.matmul(q, b.transpose(k)) * scale;
  Term slopes = b.like(scores, scale);
  if (const double cap = op.getSoftcap(); cap > 0) {
    const Term squashed = b.apply<TanhOp>(scores * (1 / cap));
    scores = squashed * cap;
    slopes = (1 - squashed * squashed) * scale;
  }
  if (op.getBias())
    scores = scores + op.getBias();
  const Term probabilities = softmax(b, op, hideKeys(b, op, scores));
  const Value kept = op.getDropout().isZero() ? b.like(scores, 1) : keptFactors(b, op);

  const Term dProbabilities = b.matmul(dOut, b.transpose(v)) * kept;
  const Value delta = b.reduce(Reducer::sum, probabilities * dProbabilities, {3});
  const Term dScores = probabilities * (dProbabilities - delta);
  const Value dProducts = dScores * slopes;
  return {swapTimeAndHeads(b, b.matmul(dProducts, k)),
          forEachGroup(b, b.matmul(b.transpose(dProducts), q), op.getK()),
          forEachGroup(b, b.matmul(b.transpose(probabilities * kept), dOut), op.getV()), dScores};
}

} // namespace ingot::ir
