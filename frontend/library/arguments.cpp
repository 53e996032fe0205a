#include "frontend/library/arguments.h"

#include <ingot/ops.h>

#include <algorithm>
#include <cmath>

namespace ingot::inline library {

std::string describe(const Tensor& x) {
  return fmt::format("{} {}", toString(x.dtype()), toString(x.shape()));
}

void Call::reject(std::string_view expected, std::string_view received) const {
  site_.fail(fmt::format("{} needs {}, but got {}", function_, expected, received));
}

void Call::needFloat(const Tensor& x) const {
  if (x.dtype() != f32)
    reject("an f32 tensor", describe(x));
}

void Call::needNumbers(const Tensor& x) const {
  if (x.dtype() == boolean)
    reject("an f32 or i32 tensor", describe(x));
}

void Call::needAlike(const Tensor& predictions, const Tensor& targets) const {
  if (predictions.dtype() != f32 || targets.dtype() != f32 ||
      predictions.shape() != targets.shape())
    reject("f32 predictions and targets of one shape",
           fmt::format("{} and {}", describe(predictions), describe(targets)));
}

std::pair<Tensor, Tensor> Call::pair(const Operand& a, const Operand& b) const {
  if (a.isNumber && b.isNumber)
    reject("a tensor", "two numbers");
  if (!a.isNumber && !b.isNumber) {
    const Shape& left = a.tensor.shape();
    const Shape& right = b.tensor.shape();
    const auto [inLeft, inRight] =
        std::ranges::mismatch(left.rbegin(), left.rend(), right.rbegin(), right.rend(),
                              [](int64_t m, int64_t n) { return m == n || m == 1 || n == 1; });
    if (a.tensor.dtype() != b.tensor.dtype() || (inLeft != left.rend() && inRight != right.rend()))
      reject("tensors of one type whose shapes broadcast",
             fmt::format("{} and {}", describe(a.tensor), describe(b.tensor)));
  }
  const Tensor first = where(true, a, b);
  return {a.isNumber ? first : broadcast(a.tensor, first.shape()),
          b.isNumber ? where(false, a, b) : broadcast(b.tensor, first.shape())};
}

std::pair<Tensor, Tensor> Call::floatPair(const Operand& a, const Operand& b) const {
  auto both = pair(a, b);
  needFloat(a.isNumber ? b.tensor : a.tensor);
  return both;
}

void Call::needRows(const Tensor& x) const {
  if (x.dtype() != f32 || x.rank() == 0)
    reject("f32 [..., width]", describe(x));
}

void Call::needSequences(const Tensor& x) const {
  if (x.dtype() != f32 || x.rank() != 3)
    reject("f32 [batch, time, width]", describe(x));
}

void Call::needContext(const Tensor& context, const Tensor& x) const {
  if (context.dtype() != f32 || context.rank() != 3 || context.size(0) != x.size(0))
    reject(fmt::format("an f32 context [{}, keys, width] for {}", x.size(0), toString(x.shape())),
           describe(context));
}

int Call::axisOf(const Tensor& x, int axis) const {
  if (axis < -x.rank() || axis >= x.rank())
    reject(fmt::format("an axis of {}", describe(x)), std::to_string(axis));
  return axis < 0 ? axis + x.rank() : axis;
}

void Call::needPositive(std::string_view name, double value) const {
  if (!std::isfinite(value) || value <= 0)
    reject(fmt::format("{} above 0", name), fmt::format("{}", value));
}

void Call::needProbability(std::string_view name, double value) const {
  if (std::isnan(value) || value < 0 || value >= 1)
    reject(fmt::format("{} in [0, 1)", name), fmt::format("{}", value));
}

} // namespace ingot::inline library
