#include "frontend/library/arguments.h"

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

void Call::needPositive(std::string_view name, double value) const {
  if (!std::isfinite(value) || value <= 0)
    reject(fmt::format("{} above 0", name), fmt::format("{}", value));
}

void Call::needProbability(std::string_view name, double value) const {
  if (std::isnan(value) || value < 0 || value >= 1)
    reject(fmt::format("{} in [0, 1)", name), fmt::format("{}", value));
}

} // namespace ingot::inline library
