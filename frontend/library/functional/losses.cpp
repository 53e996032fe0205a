#include "frontend/library/slope.h"
#include "frontend/library/weighting.h"

#include <ingot/functional/elementwise.h>
#include <ingot/functional/losses.h>

namespace ingot {

namespace {

/// Whether a target is an element, or a row of the last axis.
enum class Target : uint8_t { element, row };

Tensor reduced(const Call& call, const Tensor& losses, const LossOptions& options) {
  const Tensor& weights = options.weights;
  if (options.reduction == LossReduction::mean)
    return weights.defined() ? weightedMean(losses, weights) : mean(losses);
  const Tensor each =
      weights.defined() ? weighted(losses, alignWeights(call, weights, losses.shape())) : losses;
  return options.reduction == LossReduction::sum ? sum(each) : each;
}

/// `loss` gives each target's loss, and never sees what a target of weight zero holds.
Tensor lossOf(const Call& call, Target target, Tensor predictions, Tensor targets,
              const LossOptions& options,
              const std::function<Tensor(const Tensor&, const Tensor&)>& loss) {
  call.needAlike(predictions, targets);
  if (target == Target::row)
    call.needRows(predictions);
  if (options.weights.defined()) {
    // Every loss is finite at a half, and so is its gradient.
    const Tensor absent = alignWeights(call, options.weights, targets.shape()) == 0;
    predictions = where(absent, 0.5, predictions);
    targets = where(absent, 0.5, targets);
  }
  return reduced(call, loss(predictions, targets), options);
}

} // namespace

Tensor l1Loss(const Tensor& predictions, const Tensor& targets, const LossOptions& options,
              Here here) {
  const Call call("l1Loss", here);
  return lossOf(call, Target::element, predictions, targets, options,
                [](const Tensor& x, const Tensor& y) { return abs(x - y); });
}

Tensor huberLoss(const Tensor& predictions, const Tensor& targets, const HuberOptions& options,
                 Here here) {
  const Call call("huberLoss", here);
  call.needPositive("a delta", options.delta);
  return lossOf(call, Target::element, predictions, targets, {options.weights, options.reduction},
                [&](const Tensor& x, const Tensor& y) {
                  const Tensor error = x - y;
                  const Tensor slope = clamp(error, -options.delta, options.delta);
                  return withSlope(slope * fma(-0.5, slope, error), error, slope);
                });
}

Tensor binaryCrossEntropy(const Tensor& probabilities, const Tensor& targets,
                          const LossOptions& options, Here here) {
  const Call call("binaryCrossEntropy", here);
  return lossOf(call, Target::element, probabilities, targets, options,
                [](const Tensor& p, const Tensor& y) {
                  const Tensor ifTrue = -maximum(log(p), -100);
                  const Tensor ifFalse = -maximum(log1p(-p), -100);
                  return withSlopes(y * ifTrue + (1 - y) * ifFalse, p,
                                    (p - y) / maximum(p * (1 - p), 1e-12), y, ifTrue - ifFalse);
                });
}

Tensor binaryCrossEntropyWithLogits(const Tensor& logits, const Tensor& targets,
                                    const BinaryLogitsOptions& options, Here here) {
  const Call call("binaryCrossEntropyWithLogits", here);
  return lossOf(call, Target::element, logits, targets, {options.weights, options.reduction},
                [&](const Tensor& x, const Tensor& y) {
                  const Tensor& boost = options.positiveWeight;
                  const Tensor positive = boost.defined() ? y * broadcast(boost, y.shape()) : y;
                  // Both terms are softplus, and share its costly part.
                  const Tensor tail = log1p(exp(-abs(x)));
                  const Tensor ifTrue = withSlope(relu(-x) + tail, x, -sigmoid(-x));
                  const Tensor ifFalse = withSlope(relu(x) + tail, x, sigmoid(x));
                  const auto term = [](const Tensor& loss, const Tensor& share) {
                    return where(isInf(loss) & (share == 0), 0, loss) * share;
                  };
                  return term(ifTrue, positive) + term(ifFalse, 1 - y);
                });
}

Tensor klDivergence(const Tensor& logPredictions, const Tensor& targets, const KlOptions& options,
                    Here here) {
  const Call call("klDivergence", here);
  return lossOf(call, Target::row, logPredictions, targets, {options.weights, options.reduction},
                [&](const Tensor& logQ, const Tensor& given) {
                  const Tensor p = options.logTargets ? exp(given) : given;
                  const Tensor logP = options.logTargets ? given : log(where(p == 0, 1, p));
                  return sum(p * where(p == 0, 0, logP - logQ), -1);
                });
}

Tensor cosineEmbeddingLoss(const Tensor& a, const Tensor& b, const Tensor& similar,
                           const CosineLossOptions& options, Here here) {
  const Call call("cosineEmbeddingLoss", here);
  return lossOf(call, Target::row, a, b, {options.weights, options.reduction},
                [&](const Tensor& x, const Tensor& y) {
                  const Tensor squares = (sum(x * x, -1) + 1e-12) * (sum(y * y, -1) + 1e-12);
                  const Tensor cosine = sum(x * y, -1) / sqrt(squares);
                  if (similar.dtype() != boolean || similar.shape() != cosine.shape())
                    call.reject(fmt::format("a boolean `similar` {}", toString(cosine.shape())),
                                describe(similar));
                  return where(similar, 1 - cosine, clamp(cosine - options.margin, 0, kInfinity));
                });
}

} // namespace ingot
