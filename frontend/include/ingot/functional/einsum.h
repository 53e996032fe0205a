#pragma once

#include <ingot/ops.h>

#include <string_view>

namespace ingot {

/// A sum of products of f32 tensors in Einstein's notation, as in PyTorch: "bqd,bkd->bqk". It may
/// have "...", a letter twice in one term for a diagonal, and no "->" for all letters that appear
/// once, in their alphabetical order. An axis of size 1 broadcasts.
///
/// Pairs are multiplied by `matmul`, and round as it does. The pair with the least result goes
/// first.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands,
              Here here = Here::current());

} // namespace ingot
