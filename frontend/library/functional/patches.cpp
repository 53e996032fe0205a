// The windows of a convolution as a tensor, and back, one axis at a time.
#include "frontend/library/functional/images.h"
#include "frontend/library/functional/position_table.h"

#include <ingot/functional/indexing.h>
#include <ingot/functional/resampling.h>
#include <ingot/functional/shapes.h>

namespace ingot {

namespace {

/// Where the windows lie in a padded image.
class Patches {
public:
  Patches(const Call& call, const PatchOptions& options, const Shape& lengths)
      : kernel_(perAxis(call, "a kernel", options.kernel, std::ssize(lengths))),
        strides_(perAxis(call, "a stride", options.stride, std::ssize(lengths))),
        padding_(perAxis(call, "a padding", options.padding, std::ssize(lengths), 0)),
        dilations_(perAxis(call, "a dilation", options.dilation, std::ssize(lengths))) {
    for (size_t axis = 0; axis < lengths.size(); ++axis) {
      const int64_t room =
          lengths[axis] + 2 * padding_[axis] - (kernel_[axis] - 1) * dilations_[axis] - 1;
      if (room < 0)
        call.reject(fmt::format("a window that fits into {}", toString(lengths)),
                    toString(kernel_));
      shape_.push_back(room / strides_[axis] + 1);
    }
    shape_.insert(shape_.end(), kernel_.begin(), kernel_.end());
  }

  /// [count..., kernel...]
  const Shape& shape() const { return shape_; }
  int64_t padding(int axis) const { return padding_[axis]; }
  /// [count, kernel], counted from the start of the padding.
  Tensor taps(const Tensor& x, int axis) const {
    return positionTable(x, {shape_[axis], kernel_[axis]}, [&](int64_t i) {
      return i / kernel_[axis] * strides_[axis] + i % kernel_[axis] * dilations_[axis];
    });
  }

private:
  Shape kernel_, strides_, padding_, dilations_, shape_;
};

} // namespace

Tensor im2col(const Tensor& x, const PatchOptions& options, Here here) {
  const Call call("im2col", here);
  const int axes = spatialAxesOf(call, x);
  const Patches patches(call, options, lengthsOf(x));
  Tensor y = x;
  for (int axis = 0; axis < axes; ++axis) {
    const Tensor padded = pad(y, axis + 1, patches.padding(axis), patches.padding(axis));
    y = moveAxis(indexSelect(padded, axis + 1, patches.taps(x, axis)), axis + 2, -2);
  }
  return y;
}

Tensor col2im(const Tensor& windows, const Spatial& size, const PatchOptions& options, Here here) {
  const Call call("col2im", here);
  const int axes = windows.rank() / 2 - 1;
  if (windows.dtype() != f32 || axes < 1 || axes > 3 || windows.rank() % 2 != 0)
    call.reject("f32 [batch, count..., kernel..., channels]", describe(windows));
  const Shape sizes = perAxis(call, "a size", size, axes);
  const Patches patches(call, options, sizes);
  if (lengthsOf(windows) != patches.shape())
    call.reject(fmt::format("the counts and the kernel {}", toString(patches.shape())),
                describe(windows));
  Tensor y = windows;
  for (int axis = axes - 1; axis >= 0; --axis) {
    const int64_t margin = patches.padding(axis);
    Shape shape = y.shape();
    shape.erase(shape.end() - 2);
    shape[axis + 1] = sizes[axis] + 2 * margin;
    const Tensor sums =
        indexScatter(scopeOf(y).full(shape, 0), axis + 1, patches.taps(y, axis),
                     moveAxis(y, -2, axis + 2), {.reduction = ScatterReduction::sum});
    y = slice(sums, axis + 1, margin, margin + sizes[axis]);
  }
  return y;
}

} // namespace ingot
