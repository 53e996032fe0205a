// The product of a mixture of experts, for a model that routes its tokens by itself.
#pragma once

#include <ingot/tensor.h>

namespace ingot {

/// `rows` [R, K], sorted by group, each times its group's matrix of `matrices` [G, K, N] -> [R, N].
/// i32 `ends` [G] holds the row at which each group ends; the rows after the last give zeros. Ends
/// that fall, or lie outside [0, R], are an error at run time.
Tensor groupedMatmul(const Tensor& rows, const Tensor& matrices, const Tensor& ends,
                     Here here = Here::current());

} // namespace ingot
