#pragma once

#include <ingot/parallel.h>
#include <ingot/scope.h>

#include <optional>

namespace ingot::inline library {

/// `y`, the result of the linear layer `scope` on x, plus its adapter's result if inside `lora`.
/// `split` is the hint on the layer's weight.
Tensor adapted(const Scope& scope, const Tensor& x, const Tensor& y,
               const std::optional<TensorSplit>& split);

} // namespace ingot::inline library
