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

Tensor affine(const Tensor& y, const Tensor& gain, const Tensor& bias) {
  if (!gain.defined())
    return bias.defined() ? y + bias : y;
  return bias.defined() ? fma(y, gain, bias) : y * gain;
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
  const Tensor gain = gainOf(scope, x.size(-1), options.zeroCenteredGain);
  const Tensor bias =
      options.bias ? scope.parameter("bias", gain.shape(), init::zeros()) : Tensor();
  return layerNorm(x, gain, bias, options.epsilon);
}

Tensor layerNorm(const Tensor& x, const Tensor& gain, const Tensor& bias, double epsilon,
                 Here here) {
  const Call call("layerNorm", here);
  call.needRows(x);
  return affine(standardize(x, epsilon), gain, bias);
}

Tensor rmsNorm(const Scope& scope, const Tensor& x, const RmsNormOptions& options, Here here) {
  const Call call("rmsNorm", scope, here);
  call.needRows(x);
  call.needPositive("an epsilon", options.epsilon);
  return rmsNorm(x, gainOf(scope, x.size(-1), options.zeroCenteredGain), options.epsilon);
}

Tensor rmsNorm(const Tensor& x, const Tensor& gain, double epsilon, Here here) {
  const Call call("rmsNorm", here);
  call.needRows(x);
  return affine(divideByRms(x, epsilon), gain, {});
}

} // namespace ingot::nn
