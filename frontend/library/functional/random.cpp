#include "frontend/library/slope.h"

#include <ingot/functional/indexing.h>
#include <ingot/functional/integers.h>
#include <ingot/functional/order.h>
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

Tensor randint(const Scope& scope, const Shape& shape, int64_t low, int64_t high, Here here) {
  const Call call("randint", scope, here);
  if (low < INT32_MIN || high > int64_t{INT32_MAX} + 1 || low >= high || high - low > INT32_MAX)
    call.reject("from 1 to 2^31 - 1 numbers that fit an i32", fmt::format("[{}, {})", low, high));
  // The whole part of the range times a fraction of 48 bits, by long multiplication in digits
  // whose products fit an i32. The least digit comes first.
  constexpr int64_t kRadix = 1 << 12;
  const int64_t range = high - low;
  Tensor carry = scope.full({}, 0, i32);
  for (const char* half : {"low", "high"}) {
    const Tensor bits = cast(uniform(scope / half, shape) * (kRadix * kRadix), i32);
    for (const Tensor& digit : {bits & (kRadix - 1), quotient(bits, kRadix)})
      carry = digit * (range / kRadix) + quotient(carry, kRadix) +
              quotient(digit * (range % kRadix) + (carry & (kRadix - 1)), kRadix);
  }
  return carry + low;
}

Tensor randperm(const Scope& scope, int64_t count, Here here) {
  const Call call("randperm", scope, here);
  // Among draws of 24 bits some are equal, and keep their order. A second shuffle hides that.
  const Tensor first = argsort(uniform(scope / "first", {count}));
  return gather(first, 0, argsort(uniform(scope / "second", {count})));
}

Tensor gumbelSoftmax(const Scope& scope, const Tensor& logits, const GumbelSoftmaxOptions& options,
                     Here here) {
  const Call call("gumbelSoftmax", scope, here);
  call.needRows(logits);
  call.needPositive("a temperature", options.temperature);
  const Tensor noisy = logits + gumbel(scope, logits.shape());
  Tensor soft = softmax(noisy / options.temperature);
  if (!options.hard)
    return soft;
  return oneHot(scope, argmax(noisy, -1), logits.size(-1)) + (soft - stopGradient(soft));
}

} // namespace ingot
