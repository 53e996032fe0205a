#include "frontend/library/weighting.h"

#include <ingot/ops.h>
#include <ingot/regions.h>

#include <limits>

namespace ingot::library {

Tensor weighted(const Tensor& x, const Tensor& weights) {
  // A finite x stays, since it is the gradient of a weight that is zero for now.
  const Tensor fixed = stopGradient(x);
  const Tensor finite = where(abs(fixed) < std::numeric_limits<double>::infinity(), fixed, 0);
  return where(weights == 0, finite, x) * weights;
}

} // namespace ingot::library
