// What the ops that pick and place elements share.
#pragma once

#include "importer/calls/call.h"

#include <ingot/functional/indexing.h>

namespace ingot::importer {

/// PyTorch lets a scalar be indexed as one element.
Tensor atLeastVector(const Value& x);
/// Positions from the end are negative.
Tensor fromStart(const Tensor& indices, int64_t size);
/// The first positions of x, as many as `shape` has, along all axes but one.
Tensor cutTo(Tensor x, const Shape& shape, int except);
/// An argument in the type of the result, but booleans as integers, which can be added.
Value updatesOf(const Call& call, std::string_view name);

/// `write(x, updates)`, with integers exact. Where they replace, PyTorch gives a gradient even to
/// an update that a later one overwrites, and `read` picks it.
Tensor written(const Call& call, const Tensor& x, const Tensor& updates, ScatterReduction reduction,
               const std::function<Tensor(const Tensor&, const Tensor&)>& write,
               const std::function<Tensor(const Tensor&)>& read);

} // namespace ingot::importer
