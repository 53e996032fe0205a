// Reductions beyond `sum`, `mean`, `max` and `min`. `Axes` means the same: all by default, and
// `keep` leaves them at size 1.
#pragma once

#include <ingot/functions.h>

namespace ingot {

/// The i32 position of the greatest element, of f32 or i32. Of equal ones the first wins, and so
/// does the first NaN. Over several axes, positions count in their row-major order.
Tensor argmax(const Tensor& x, const Axes& axes = {}, Here here = Here::current());
Tensor argmin(const Tensor& x, const Axes& axes = {}, Here here = Here::current());

/// Of f32 or i32. Its gradient is right at zeros too.
Tensor prod(const Tensor& x, const Axes& axes = {}, Here here = Here::current());

/// Boolean. A number is true if it is not 0.
Tensor any(const Tensor& x, const Axes& axes = {}, Here here = Here::current());
Tensor all(const Tensor& x, const Axes& axes = {}, Here here = Here::current());

/// The sum of the squared deviations, over their count less `correction`.
Tensor variance(const Tensor& x, const Axes& axes = {}, double correction = 1,
                Here here = Here::current());
/// Its root, whose gradient is 0 where all elements are equal.
Tensor standardDeviation(const Tensor& x, const Axes& axes = {}, double correction = 1,
                         Here here = Here::current());

/// sum(|x|^order)^(1 / order). An order of 0 counts the elements that are not 0, and an infinite
/// one takes the extreme. The gradient of a norm of 0 is 0.
Tensor vectorNorm(const Tensor& x, const Axes& axes = {}, double order = 2,
                  Here here = Here::current());
/// x / max(its Euclidean norm, epsilon)
Tensor normalize(const Tensor& x, int axis = -1, double epsilon = 1e-12,
                 Here here = Here::current());
/// The product of a and b, each normalized, summed along `axis`. They broadcast.
Tensor cosineSimilarity(const Tensor& a, const Tensor& b, int axis = -1, double epsilon = 1e-8,
                        Here here = Here::current());
/// [..., P, width] and [..., R, width] -> [..., P, R]: the norm of each pair's difference.
Tensor cdist(const Tensor& a, const Tensor& b, double order = 2, Here here = Here::current());

} // namespace ingot
