// Picking and placing elements by i32 indices. An index outside its axis, as a negative one is, is
// an error at run time that names its position. All of these give the same bits in every run.
#pragma once

#include <ingot/functional/order.h>

namespace ingot {

/// For axis 1 of three: result[i, j, k] = x[i, indices[i, j, k], k]. Both have one rank, and their
/// other axes broadcast.
Tensor gather(const Tensor& x, int axis, const Tensor& indices, Here here = Here::current());

enum class ScatterReduction : uint8_t {
  /// Of several updates of one position the last wins, and takes the gradient.
  replace,
  sum,
  prod,
  /// For f32 only.
  mean,
  /// Equal extremes share the gradient.
  max,
  min,
};

struct ScatterOptions {
  ScatterReduction reduction = ScatterReduction::replace;
  /// Whether an element of x takes part where updates arrive. Elsewhere it always stays.
  bool includeSelf = true;
};

/// x, with updates[i, j, k] reduced into [i, indices[i, j, k], k] in the order of j, for axis 1 of
/// three. `indices` have the rank of x, and they and the `updates` broadcast to its other axes.
Tensor scatter(const Tensor& x, int axis, const Tensor& indices, const Operand& updates,
               const ScatterOptions& options = {}, Here here = Here::current());

/// The positions of one axis that `indices` name; the indices' axes take its place. For the rows of
/// a large table, `take` is the better.
Tensor indexSelect(const Tensor& x, int axis, const Tensor& indices, Here here = Here::current());
/// The reverse: `updates` broadcast to the shape that `indexSelect` gives.
Tensor indexScatter(const Tensor& x, int axis, const Tensor& indices, const Operand& updates,
                    const ScatterOptions& options = {}, Here here = Here::current());

/// For f32 x, and `indices` and `weights` [count, taps]: the axis becomes `count` long, and its
/// position i is the sum over t of weights[i, t] times position indices[i, t]. A weight of zero
/// cancels even infinity.
Tensor indexSum(const Tensor& x, int axis, const Tensor& indices, const Tensor& weights,
                Here here = Here::current());
/// Likewise the greatest of each position's taps, of which the first wins, and so does a NaN.
Selection indexMax(const Tensor& x, int axis, const Tensor& indices, Here here = Here::current());

/// NumPy's x[i, j, ...], with a tensor of indices for each leading axis. They broadcast together,
/// and their axes take the place of those. An error counts the leading axes as one.
Tensor indexGet(const Tensor& x, const std::vector<Tensor>& indices, Here here = Here::current());
/// The reverse: x[i, j, ...] = updates.
Tensor indexPut(const Tensor& x, const std::vector<Tensor>& indices, const Operand& updates,
                const ScatterOptions& options = {}, Here here = Here::current());

/// x, with the elements of `source` in row-major order wherever the boolean `mask` holds.
Tensor maskedScatter(const Tensor& x, const Tensor& mask, const Tensor& source,
                     Here here = Here::current());

} // namespace ingot
