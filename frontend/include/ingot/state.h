// State that a layer keeps up to date by itself.
#pragma once

#include <ingot/tensor.h>

#include <string_view>

namespace ingot {

/// `Step::assign` in every step whose loss depends on `state`, in training or in evaluation, unless
/// that step assigns it itself. This is how a layer keeps running statistics. Under
/// `Scope::sharing`, the uses that a loss depends on assign one after another.
void assignInSteps(const Tensor& state, const Tensor& value, Here here = Here::current());

/// Makes `compile` refuse a step that computes `value` in training. Prediction may use it.
void refuseInSteps(const Tensor& value, std::string_view reason, Here here = Here::current());

} // namespace ingot
