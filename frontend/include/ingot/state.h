// State that a layer keeps up to date by itself.
#pragma once

#include <ingot/tensor.h>

namespace ingot {

/// `Step::assign` in every step whose loss depends on `state`, in training or in evaluation, unless
/// that step assigns it itself. This is how a layer keeps running statistics.
void assignInSteps(const Tensor& state, const Tensor& value, Here here = Here::current());

} // namespace ingot
