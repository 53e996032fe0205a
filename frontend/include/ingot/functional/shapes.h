// Rearranging, cutting and making tensors. Except where said, these take any type.
#pragma once

#include <ingot/functions.h>

namespace ingot {

// Axes.

/// A new axis of size 1, which is `axis` of the result.
Tensor unsqueeze(const Tensor& x, int axis, Here here = Here::current());
/// Drops axes, which must have size 1; by default all that do.
Tensor squeeze(const Tensor& x, const Axes& axes = {}, Here here = Here::current());
/// Merges the axes from `first` to `last`.
Tensor flatten(const Tensor& x, int first = 0, int last = -1, Here here = Here::current());
Tensor moveAxis(const Tensor& x, int from, int to, Here here = Here::current());

// Parts.

/// One position of an axis, which is dropped. A negative position counts from the end.
Tensor select(const Tensor& x, int axis, int64_t position, Here here = Here::current());
/// Every `step`-th position of [start, stop).
Tensor slice(const Tensor& x, int axis, int64_t start, int64_t stop, int64_t step,
             Here here = Here::current());
/// x, with `values` in place of the positions start, start + step, ... of an axis.
Tensor sliceScatter(const Tensor& x, const Tensor& values, int axis, int64_t start,
                    int64_t step = 1, Here here = Here::current());
/// `select` of each position.
std::vector<Tensor> unbind(const Tensor& x, int axis = 0, Here here = Here::current());
/// At most `count` pieces, of which only the last may be shorter.
std::vector<Tensor> chunk(const Tensor& x, int64_t count, int axis = 0,
                          Here here = Here::current());
/// The windows of an axis: it then counts them, and a new last axis has each one's `size` elements.
Tensor unfold(const Tensor& x, int axis, int64_t size, int64_t step, Here here = Here::current());
/// Element i of the result is the one at the row-major position offset + dot(i, strides) of x.
Tensor asStrided(const Tensor& x, const Shape& shape, const std::vector<int64_t>& strides,
                 int64_t offset = 0, Here here = Here::current());

// Joining, repeating and turning.

/// Joins tensors of one shape along a new axis.
Tensor stack(const std::vector<Tensor>& pieces, int axis = 0, Here here = Here::current());
/// Tiles x: a count for each axis, and any further ones in front add axes.
Tensor repeat(const Tensor& x, const std::vector<int64_t>& counts, Here here = Here::current());
/// Each position of an axis `count` times in a row.
Tensor repeatInterleave(const Tensor& x, int64_t count, int axis, Here here = Here::current());
Tensor flip(const Tensor& x, const Axes& axes = {}, Here here = Here::current());
/// Moves each element `shift` positions on, and those that pass the end to the start.
Tensor roll(const Tensor& x, int64_t shift, int axis, Here here = Here::current());

enum class PadMode : uint8_t {
  /// Mirrors at the outermost element, so an amount must be below the axis's size.
  reflect,
  replicate,
  /// An amount is at most the axis's size.
  circular,
};

Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, PadMode mode,
           Here here = Here::current());

// Matrices, which are the last two axes. An `offset` above 0 names a diagonal above the main one.

/// Zeros above that diagonal.
Tensor tril(const Tensor& x, int64_t offset = 0, Here here = Here::current());
/// Zeros below it.
Tensor triu(const Tensor& x, int64_t offset = 0, Here here = Here::current());
/// Drops the two axes, and adds the diagonal as a last one.
Tensor diagonal(const Tensor& x, int64_t offset = 0, int rows = -2, int columns = -1,
                Here here = Here::current());
/// [..., n] -> [..., n, n], with x on the main diagonal.
Tensor diagEmbed(const Tensor& x, Here here = Here::current());

// Constants, in f32.

Tensor eye(const Scope& scope, int64_t size, Here here = Here::current());
/// start, start + step, ... up to but without `stop`.
Tensor arange(const Scope& scope, double start, double stop, double step = 1,
              Here here = Here::current());
/// `count` evenly spaced numbers, with both ends.
Tensor linspace(const Scope& scope, double start, double stop, int64_t count,
                Here here = Here::current());

} // namespace ingot
