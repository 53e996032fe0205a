#include "frontend/library/arguments.h"
#include "frontend/library/weighting.h"

#include <ingot/functional/indexing.h>
#include <ingot/functional/losses.h>
#include <ingot/functional/shapes.h>
#include <ingot/functions.h>
#include <ingot/losses.h>
#include <ingot/regions.h>

#include <algorithm>
#include <limits>

namespace ingot {

namespace {

void checkClasses(const Call& call, std::string_view what, const Tensor& scores,
                  const Tensor& labels, const CrossEntropyOptions& options) {
  const Shape& shape = scores.shape();
  if (scores.dtype() != f32 || labels.dtype() != i32 || shape.empty() ||
      Shape(shape.begin(), shape.end() - 1) != labels.shape())
    call.reject(fmt::format("f32 {} [..., classes] and i32 labels [...]", what),
                fmt::format("{} and {}", describe(scores), describe(labels)));
  if (!(options.labelSmoothing >= 0 && options.labelSmoothing <= 1))
    call.reject("a labelSmoothing in [0, 1]", fmt::format("{}", options.labelSmoothing));
  const Tensor& classes = options.classWeights;
  if (classes.defined() && (classes.dtype() != f32 || classes.shape() != Shape{shape.back()}))
    call.reject(fmt::format("f32 classWeights [{}]", shape.back()), describe(classes));
}

/// `losses` are 0 where a label is ignored. Only smoothing reads `logProbabilities`.
Tensor meanOverLabels(const Call& call, Tensor losses, const Tensor& logProbabilities,
                      const Tensor& labels, const CrossEntropyOptions& options) {
  const Tensor counts = labels != options.ignored;
  const Tensor& classes = options.classWeights;
  Tensor counted = cast(counts, f32);
  if (classes.defined()) {
    counted *= indexSelect(classes, 0, where(counts, labels, 0));
    losses = weighted(losses, counted);
  }
  if (const double share = options.labelSmoothing; share > 0) {
    const Tensor spread =
        mean(classes.defined() ? weighted(logProbabilities, classes) : logProbabilities, -1);
    losses = (1 - share) * losses - share * where(counts, spread, 0);
  }
  if (!options.weights.defined())
    return meanOverStep(sum(losses), sum(counted));
  const Tensor weights = alignWeights(call, options.weights, labels.shape());
  return meanOverStep(sum(weighted(losses, weights)), sum(counted * weights));
}

} // namespace

Tensor library::alignWeights(const Call& call, const Tensor& weights, const Shape& targets) {
  Shape shape = weights.shape();
  const bool leads = std::ranges::mismatch(shape, targets).in1 == shape.end();
  if (weights.dtype() == i32 || !leads)
    call.reject(
        fmt::format("f32 or boolean weights over the leading axes of {}", toString(targets)),
        describe(weights));
  shape.resize(targets.size(), 1);
  return reshape(cast(weights, f32), shape);
}

Tensor library::weighted(const Tensor& x, const Tensor& weights) {
  // A finite x must stay, since x is the gradient with respect to a weight, even a zero one.
  const Tensor fixed = stopGradient(x);
  const Tensor finite = where(abs(fixed) < std::numeric_limits<double>::infinity(), fixed, 0);
  return where(weights == 0, finite, x) * weights;
}

Tensor weightedMean(const Tensor& losses, const Tensor& weights, Here here) {
  const Call call("weightedMean", here);
  call.needFloat(losses);
  const Tensor aligned = alignWeights(call, weights, losses.shape());
  const int64_t targetsPerWeight = elementCount(losses.shape()) / elementCount(weights.shape());
  return meanOverStep(sum(weighted(losses, aligned)), sum(aligned) * targetsPerWeight);
}

Tensor crossEntropy(const Tensor& logits, const Tensor& labels, const CrossEntropyOptions& options,
                    Here here) {
  const Call call("crossEntropy", here);
  checkClasses(call, "logits", logits, labels, options);
  return meanOverLabels(call, crossEntropyPerLabel(logits, labels, options.ignored),
                        options.labelSmoothing > 0
                            ? logSoftmax(where(unsqueeze(labels == options.ignored, -1), 0, logits))
                            : Tensor(),
                        labels, options);
}

Tensor nllLoss(const Tensor& logProbabilities, const Tensor& labels,
               const CrossEntropyOptions& options, Here here) {
  const Call call("nllLoss", here);
  checkClasses(call, "log-probabilities", logProbabilities, labels, options);
  const Tensor counts = labels != options.ignored;
  const Tensor picked = gather(logProbabilities, -1, unsqueeze(where(counts, labels, 0), -1));
  return meanOverLabels(call, where(counts, -squeeze(picked, -1), 0), logProbabilities, labels,
                        options);
}

Tensor mse(const Tensor& predictions, const Tensor& targets, const MseOptions& options, Here here) {
  const Call call("mse", here);
  call.needAlike(predictions, targets);
  const Tensor error = predictions - targets;
  if (!options.weights.defined())
    return mean(square(error));
  const Tensor absent = alignWeights(call, options.weights, targets.shape()) == 0;
  return weightedMean(square(where(absent, 0, error)), options.weights);
}

} // namespace ingot
