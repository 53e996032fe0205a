#include "frontend/library/arguments.h"

#include <ingot/init.h>
#include <ingot/vision.h>

#include <algorithm>
#include <cmath>

namespace ingot::nn {

namespace {

/// The kernel's size along each spatial axis of x.
Shape checkedKernel(const Call& call, const Tensor& x, int64_t outputs,
                    const ConvOptions& options) {
  if (x.dtype() != f32 || x.rank() < 3 || x.rank() > 5)
    call.reject("f32 [batch, height, width, channels], or one or three spatial axes", describe(x));
  call.needPositive("outputs", outputs);
  if (options.groups < 1 || x.size(-1) % options.groups != 0 || outputs % options.groups != 0)
    call.reject(fmt::format("groups that divide its {} inputs and {} outputs", x.size(-1), outputs),
                std::to_string(options.groups));
  Shape kernel = options.kernel.list;
  if (kernel.size() == 1)
    kernel.resize(x.rank() - 2, options.kernel.list.front());
  if (std::ssize(kernel) != x.rank() - 2 || std::ranges::min(kernel) < 1)
    call.reject(fmt::format("a kernel above 0 for each spatial axis of {}", describe(x)),
                toString(kernel));
  return kernel;
}

Tensor convolve(const Call& call, const Scope& scope, const Tensor& x, int64_t outputs,
                const ConvOptions& options, bool transposed) {
  Shape shape = checkedKernel(call, x, outputs, options);
  const int64_t inputs = x.size(-1);
  double terms = static_cast<double>(inputs) / static_cast<double>(options.groups);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    // A stride deals the taps of a transposed convolution out to its outputs.
    const std::vector<int64_t>& strides = options.stride.list;
    const int64_t stride = transposed && !strides.empty() ? strides[axis % strides.size()] : 1;
    terms *= static_cast<double>(shape[axis]) /
             static_cast<double>(std::clamp<int64_t>(stride, 1, shape[axis]));
  }
  shape.push_back((transposed ? outputs : inputs) / options.groups);
  shape.push_back(transposed ? inputs : outputs);

  const double initStd = options.initStd.value_or(1 / std::sqrt(terms));
  const Tensor weight = scope.parameter("weight", shape, init::normal(initStd));
  const Tensor bias = options.bias ? scope.parameter("bias", {outputs}, init::zeros()) : Tensor();
  const ConvolutionOptions geometry = {options.stride, options.padding, options.dilation,
                                       options.groups, options.outputPadding};
  return transposed ? transposedConvolution(x, weight, bias, geometry)
                    : convolution(x, weight, bias, geometry);
}

} // namespace

Tensor conv(const Scope& scope, const Tensor& x, int64_t outputs, const ConvOptions& options,
            Here here) {
  const Call call("conv", scope, here);
  return convolve(call, scope, x, outputs, options, false);
}

Tensor transposedConv(const Scope& scope, const Tensor& x, int64_t outputs,
                      const ConvOptions& options, Here here) {
  const Call call("transposedConv", scope, here);
  return convolve(call, scope, x, outputs, options, true);
}

} // namespace ingot::nn
