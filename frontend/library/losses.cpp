#include "frontend/library/arguments.h"
#include "frontend/library/weighting.h"

#include <ingot/functions.h>
#include <ingot/losses.h>
#include <ingot/regions.h>

#include <algorithm>
#include <limits>

namespace ingot {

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
  const Shape& shape = logits.shape();
  if (logits.dtype() != f32 || labels.dtype() != i32 || shape.empty() ||
      Shape(shape.begin(), shape.end() - 1) != labels.shape())
    call.reject("f32 logits [..., classes] and i32 labels [...]",
                fmt::format("{} and {}", describe(logits), describe(labels)));

  const Tensor losses = crossEntropyPerLabel(logits, labels, options.ignored);
  const Tensor counted = cast(labels != options.ignored, f32);
  if (!options.weights.defined())
    return meanOverStep(sum(losses), sum(counted));
  const Tensor weights = alignWeights(call, options.weights, labels.shape());
  return meanOverStep(sum(weighted(losses, weights)), sum(counted * weights));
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
