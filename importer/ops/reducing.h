// What the ops that reduce axes share, and what the losses do.
#pragma once

#include "importer/calls/call.h"

#include <ingot/ops.h>

namespace ingot::importer {

/// x, which has the rank of "self", reduced over `axes` and in the shape of the call's result.
Value reducedOver(const Call& call, Value x, const std::vector<int>& axes,
                  const std::function<Tensor(const Tensor&, const Axes&)>& reduce);

/// An argument as f32 or i32: booleans count as 0 and 1.
Value numbersOf(const Call& call, std::string_view name = "self");
/// The type in which two arguments are compared.
DType commonTypeOf(const Call& call, std::string_view first, std::string_view second);

/// PyTorch's codes.
enum class LossTotal : uint8_t { none, mean, sum };

LossTotal lossTotalOf(const Call& call);
/// The mean or the sum of the losses, or all of them, as "reduction" says.
Tensor totalOf(const Call& call, const Tensor& losses);

} // namespace ingot::importer
