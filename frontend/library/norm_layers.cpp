// The norms have derivatives of their own. Autodiff's would pass through the mean and the variance
// one after the other; these need one pass of independent row sums, and read only the normalised
// values and one scale a row.
#include "frontend/library/arguments.h"

#include <ingot/functions.h>
#include <ingot/init.h>
#include <ingot/nn.h>
#include <ingot/regions.h>

namespace ingot::nn {

namespace {

/// [..., width] -> [..., 1]
Tensor rowMean(const Tensor& x) { return mean(x, keep(-1)); }

Tensor standardize(const Tensor& x, double epsilon) {
  // The mean's own rounding may dwarf the spread. The pass over the squares measures that error.
  const Tensor offset = x - rowMean(x);
  const Tensor drift = rowMean(offset);
  const Tensor scale = rsqrt(maximum(rowMean(square(offset)) - square(drift), 0) + epsilon);
  const Tensor y = (offset - drift) * scale;
  return withDerivative(y, {x}, [&](const Tensor& g) {
    return std::vector{scale * fma(y, -rowMean(g * y), g - rowMean(g))};
  });
}

Tensor divideByRms(const Tensor& x, double epsilon) {
  const Tensor scale = rsqrt(rowMean(square(x)) + epsilon);
  const Tensor y = x * scale;
  return withDerivative(
      y, {x}, [&](const Tensor& g) { return std::vector{scale * fma(y, -rowMean(g * y), g)}; });
}

Tensor gainOf(const Scope& scope, int64_t width, bool isZeroCentered) {
  return isZeroCentered ? 1 + scope.parameter("gain", {width}, init::zeros())
                        : scope.parameter("gain", {width}, init::ones());
}

} // namespace

Tensor layerNorm(const Scope& scope, const Tensor& x, const LayerNormOptions& options, Here here) {
  const Call call("layerNorm", scope, here);
  call.needRows(x);
  call.needPositive("an epsilon", options.epsilon);
  const Shape width{x.size(-1)};
  const Tensor gain = gainOf(scope, x.size(-1), options.zeroCenteredGain);
  const Tensor y = standardize(x, options.epsilon);
  return options.bias ? fma(y, gain, scope.parameter("bias", width, init::zeros())) : y * gain;
}

Tensor rmsNorm(const Scope& scope, const Tensor& x, const RmsNormOptions& options, Here here) {
  const Call call("rmsNorm", scope, here);
  call.needRows(x);
  call.needPositive("an epsilon", options.epsilon);
  return divideByRms(x, options.epsilon) * gainOf(scope, x.size(-1), options.zeroCenteredGain);
}

} // namespace ingot::nn
