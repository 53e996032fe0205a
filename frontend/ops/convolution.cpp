#include "frontend/ops/spatial.h"

namespace ingot {

using detail::SpatialSite;

namespace {

/// What both directions make of their weight and options.
struct Filter {
  Filter(SpatialSite& site, const Tensor& tensor, const ConvolutionOptions& options)
      : weight(site.use(tensor, "a weight", {f32})),
        geometry{site.perAxis("a stride", options.stride.list, 1),
                 site.perAxis("a dilation", options.dilation.list, 1),
                 site.perAxis("a padding", options.padding.list, 0), options.groups},
        outputPadding(site.perAxis("an output padding", options.outputPadding.list, 0)) {
    const int64_t channels = ir::shapeOf(site.x()).back();
    if (options.groups < 1 || channels % options.groups != 0)
      site.reject(fmt::format("groups that divide the {} channels of {}", channels,
                              ir::describe(ir::shapeOf(site.x()))),
                  std::to_string(options.groups));
    if (tensor.rank() != site.axes() + 2)
      site.reject(fmt::format("a weight of rank {}", site.axes() + 2), toString(tensor.shape()));
    // The passes number the rows of a filter in 32 bits.
    if (ir::countOf(weight) > INT32_MAX)
      site.reject("a weight of fewer than 2^31 elements", toString(tensor.shape()));
    for (const int64_t axis : llvm::seq(site.axes()))
      slides.push_back({.size = tensor.shape()[axis],
                        .stride = geometry.strides[axis],
                        .dilation = geometry.dilations[axis],
                        .padding = geometry.padding[axis]});
  }

  template <class Op>
  Tensor apply(SpatialSite& site, const Tensor& bias, const Shape& shape) const {
    const mlir::Value addend = bias.defined() ? site.use(bias, "a bias", {f32}) : mlir::Value();
    if (addend && bias.shape() != Shape{shape.back()})
      site.reject(fmt::format("a bias [{}]", shape.back()), toString(bias.shape()));
    site.checkWindows(slides, std::max(shape.back(), ir::shapeOf(site.x()).back()));
    return site.finish(
        geometry.apply<Op>(site.builder(), site.typeOf(shape, f32), site.x(), weight, addend));
  }

  mlir::Value weight;
  ir::Geometry geometry;
  ir::Dims outputPadding;
  llvm::SmallVector<ir::Slide> slides;
};

} // namespace

Tensor convolution(const Tensor& x, const Tensor& weight, const Tensor& bias,
                   const ConvolutionOptions& options, Here here) {
  SpatialSite site("convolution", here, {x, weight, bias});
  Filter filter(site, weight, options);
  const int64_t inputs = x.size(-1) / options.groups;
  if (weight.size(-2) != inputs || weight.size(-1) % options.groups != 0)
    site.reject(fmt::format("a weight [kernel...,{},{}] for {}", inputs,
                            options.groups > 1 ? fmt::format("a multiple of {}", options.groups)
                                               : "outputs",
                            toString(x.shape())),
                toString(weight.shape()));
  if (*llvm::max_element(filter.outputPadding) > 0)
    site.reject("no output padding, which is for a transposed convolution",
                ir::describe(filter.outputPadding));
  site.countWindows(filter.slides);
  Shape shape = {x.size(0)};
  for (const ir::Slide& slide : filter.slides)
    shape.push_back(slide.count);
  shape.push_back(weight.size(-1));
  return filter.apply<ir::ConvolutionOp>(site, bias, shape);
}

Tensor transposedConvolution(const Tensor& x, const Tensor& weight, const Tensor& bias,
                             const ConvolutionOptions& options, Here here) {
  SpatialSite site("transposedConvolution", here, {x, weight, bias});
  Filter filter(site, weight, options);
  if (weight.size(-1) != x.size(-1))
    site.reject(fmt::format("a weight [kernel...,outputs / groups,{}] for {}", x.size(-1),
                            toString(x.shape())),
                toString(weight.shape()));
  Shape shape = {x.size(0)};
  for (auto [slide, count, extra] :
       llvm::zip_equal(filter.slides, ir::spatialOf(site.x()), filter.outputPadding)) {
    if (extra >= std::max(slide.stride, slide.dilation))
      site.reject("an output padding below the stride or the dilation", std::to_string(extra));
    slide.count = count;
    shape.push_back(slide.end() - slide.padding + extra);
    if (shape.back() < 1)
      site.reject("a padding that leaves a result", std::to_string(slide.padding));
  }
  shape.push_back(weight.size(-2) * options.groups);
  return filter.apply<ir::TransposedConvolutionOp>(site, bias, shape);
}

} // namespace ingot
