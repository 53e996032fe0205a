#include "frontend/library/slope.h"

#include <ingot/functional/random.h>
#include <ingot/functional/reductions.h>

namespace ingot {

Tensor exponential(const Scope& scope, const Shape& shape, Here here) {
  const Call call("exponential", scope, here);
  // A draw of 0 stands for the middle of its interval. 1 - uniform is exact, and never 0.
  return maximum(-log(1 - uniform(scope, shape)), 0x1p-25);
}

Tensor gumbel(const Scope& scope, const Shape& shape, Here here) {
  const Call call("gumbel", scope, here);
  return -log(exponential(scope, shape));
}

Tensor categorical(const Scope& scope, const Tensor& logits, Here here) {
  const Call call("categorical", scope, here);
  call.needRows(logits);
  // Beside a large logit, the noise would be rounded away.
  const Tensor fixed = stopGradient(logits);
  return argmax(fixed - max(fixed, keep(-1)) + gumbel(scope, logits.shape()), -1);
}

Tensor bernoulli(const Scope& scope, const Tensor& probabilities, Here here) {
  const Call call("bernoulli", scope, here);
  call.needFloat(probabilities);
  return uniform(scope, probabilities.shape()) < probabilities;
}

Tensor gumbelSoftmax(const Scope& scope, const Tensor& logits, const GumbelSoftmaxOptions& options,
                     Here here) {
  const Call call("gumbelSoftmax", scope, here);
  call.needRows(logits);
  call.needPositive("a temperature", options.temperature);
  const Tensor noisy = logits + gumbel(scope, logits.shape());
  const Tensor soft = softmax(noisy / options.temperature);
  if (!options.hard)
    return soft;
  return oneHot(scope, argmax(noisy, -1), logits.size(-1)) + (soft - stopGradient(soft));
}

} // namespace ingot
