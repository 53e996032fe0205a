// Random draws. Like `uniform`, each is decided by the seed, the step, the micro-batch and the
// scope's path, and needs a path of its own.
#pragma once

#include <ingot/functions.h>

namespace ingot {

/// i32 [...]: a class for each row of `logits` [..., classes], drawn from their softmax. A class
/// with a logit of -infinity is never drawn, unless all of its row are such.
Tensor categorical(const Scope& scope, const Tensor& logits, Here here = Here::current());
/// Boolean: true with each element's probability.
Tensor bernoulli(const Scope& scope, const Tensor& probabilities, Here here = Here::current());
/// i32, uniform in [low, high), of at most 2^31 - 1 numbers.
Tensor randint(const Scope& scope, const Shape& shape, int64_t low, int64_t high,
               Here here = Here::current());
/// The i32 numbers 0 to count - 1, shuffled.
Tensor randperm(const Scope& scope, int64_t count, Here here = Here::current());
/// With a rate of 1. Never 0.
Tensor exponential(const Scope& scope, const Shape& shape, Here here = Here::current());
/// The standard Gumbel distribution. Always finite.
Tensor gumbel(const Scope& scope, const Shape& shape, Here here = Here::current());

struct GumbelSoftmaxOptions {
  double temperature = 1;
  /// Gives a one-hot row, with the gradient of the soft one.
  bool hard = false;
};

/// softmax((logits + gumbel) / temperature) along the last axis.
Tensor gumbelSoftmax(const Scope& scope, const Tensor& logits,
                     const GumbelSoftmaxOptions& options = {}, Here here = Here::current());

} // namespace ingot
