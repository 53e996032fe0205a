#include "frontend/library/slope.h"

#include <ingot/functional/activations.h>
#include <ingot/functional/elementwise.h>

#include <cmath>

namespace ingot {

Tensor logSigmoid(const Tensor& x, Here here) {
  const Call call("logSigmoid", here);
  call.needFloat(x);
  return -softplus(-x);
}

Tensor leakyRelu(const Tensor& x, const Operand& slope, Here here) {
  const Call call("leakyRelu", here);
  call.needFloat(x);
  return where(x > 0, x, x * slope);
}

Tensor elu(const Tensor& x, double alpha, Here here) {
  const Call call("elu", here);
  call.needFloat(x);
  // The branch that is not taken must stay finite, or its gradient is 0 times infinity.
  return where(x > 0, x, alpha * expm1(where(x > 0, 0, x)));
}

Tensor selu(const Tensor& x, Here here) {
  const Call call("selu", here);
  call.needFloat(x);
  return 1.0507009873554805 * elu(x, 1.6732632423543772);
}

Tensor hardTanh(const Tensor& x, double low, double high, Here here) {
  const Call call("hardTanh", here);
  if (!std::islessequal(low, high))
    call.reject("low <= high", fmt::format("{} and {}", low, high));
  return where(x <= low, low, where(x >= high, high, x));
}

Tensor hardSigmoid(const Tensor& x, Here here) {
  const Call call("hardSigmoid", here);
  call.needFloat(x);
  return (hardTanh(x, -3, 3) + 3) / 6;
}

Tensor hardSwish(const Tensor& x, Here here) {
  const Call call("hardSwish", here);
  call.needFloat(x);
  return x * hardSigmoid(x);
}

Tensor mish(const Tensor& x, Here here) {
  const Call call("mish", here);
  call.needFloat(x);
  // tanh(log(1 + e)) = n / (n + 2) with n = e (e + 2). From x = 20 on, that is 1.
  const Tensor bounded = where(x > 20, 20, x);
  const Tensor e = exp(bounded);
  const Tensor n = e * (e + 2);
  const Tensor inverse = 1 / (n + 2);
  const Tensor gate = n / (n + 2);
  return withSlope(x * gate, x, fma(bounded, 4 * inverse * (inverse * e * (e + 1)), gate));
}

Tensor softSign(const Tensor& x, Here here) {
  const Call call("softSign", here);
  call.needFloat(x);
  const Tensor divisor = 1 + abs(x);
  return withSlope(x / divisor, x, 1 / square(divisor));
}

Tensor glu(const Tensor& x, int axis, Here here) {
  const Call call("glu", here);
  call.needFloat(x);
  const int64_t length = x.size(axis);
  if (length % 2 != 0)
    call.reject(fmt::format("an even size of axis {}", axis), describe(x));
  return slice(x, axis, 0, length / 2) * sigmoid(slice(x, axis, length / 2, length));
}

} // namespace ingot
