// Pooling and upsampling. Both relate the elements of a fine tensor to windows over it, which make
// a coarse one. Either direction is one elementwise pass over its result, and is the derivative of
// the other: autodiff would write a whole fine tensor for each tap.

#include "frontend/ops/spatial.h"

#include <ingot/functional/resampling.h>
#include <ingot/ops.h>
#include <ingot/regions.h>

#include <cmath>

namespace ingot {

using detail::SpatialSite;
using ir::Term;
using mlir::Value;

namespace {

/// Lays out what each element of a result reads as [batch, (step, phase)..., tap..., channels].
class Stencil {
public:
  /// Each window from its elements.
  static Stencil down(ir::Builder& b, llvm::ArrayRef<ir::Slide> slides) {
    Stencil stencil(b, false);
    for (const ir::Slide& slide : slides)
      stencil.axes_.push_back({slide, 1, slide.count});
    return stencil;
  }

  /// Each element from the windows near it, some of which may not hold it.
  static Stencil up(ir::Builder& b, llvm::ArrayRef<ir::Slide> slides,
                    llvm::ArrayRef<int64_t> lengths) {
    Stencil stencil(b, true);
    for (auto [slide, length] : llvm::zip_equal(slides, lengths)) {
      const int64_t phases = std::min(slide.stride, length);
      const int64_t earlier = ((slide.size - 1) * slide.dilation - slide.padding) / slide.stride;
      const int64_t later = (phases - 1 + slide.padding) / slide.stride;
      const ir::Slide near = {.count = llvm::divideCeilSigned(length, phases),
                              .size = earlier + 1 + later,
                              .padding = earlier};
      stencil.axes_.push_back({near, phases, length});
    }
    return stencil;
  }

  int64_t axes() const { return std::ssize(axes_); }
  bool isUp() const { return isUp_; }

  Term read(Value x, double fill = 0) const {
    const auto slides = llvm::map_to_vector(axes_, [](const Axis& axis) { return axis.reads; });
    const Value windows = ir::withPhases(*b_, ir::windowsOf(*b_, x, slides, fill), axes());
    ir::Dims shape(ir::shapeOf(windows));
    for (auto [number, axis] : llvm::enumerate(axes_))
      shape[2 + 2 * number] = axis.phases;
    return b_->broadcast(windows, shape);
  }

  /// A result of `down`, for all its taps.
  Term own(Value y) const {
    ir::Dims shape(ir::shapeOf(y));
    shape.insert(shape.end() - 1, axes(), 1);
    return ir::withPhases(*b_, b_->reshape(y, shape), axes());
  }

  /// The i32 positions along an axis, in the result and in what is read.
  std::pair<Term, Term> positions(int64_t axis) const {
    const auto& [reads, phases, length] = axes_[axis];
    const std::array at = {1 + 2 * axis, 2 + 2 * axis, 1 + 2 * axes() + axis};
    ir::Dims shape(2 + 3 * axes(), 1);
    shape[at[0]] = reads.count;
    shape[at[1]] = phases;
    const Term result = b_->iota(shape, at[0]) * phases + b_->iota(shape, at[1]);
    shape[at[2]] = reads.size;
    return {result,
            b_->iota(shape, at[0]) * reads.stride + b_->iota(shape, at[2]) + -reads.padding};
  }

  Term reduce(ir::Reducer reducer, llvm::ArrayRef<Value> operands,
              llvm::function_ref<Term(llvm::ArrayRef<Term>)> term = ir::productOf) const {
    const auto lengths = llvm::map_to_vector(axes_, [](const Axis& axis) { return axis.length; });
    return ir::joinPhases(*b_, ir::reduceTaps(*b_, reducer, operands, axes(), term), lengths);
  }

private:
  struct Axis {
    ir::Slide reads;
    int64_t phases;
    int64_t length;
  };

  Stencil(ir::Builder& b, bool isUp) : b_(&b), isUp_(isUp) {}

  ir::Builder* b_;
  bool isUp_;
  llvm::SmallVector<Axis> axes_;
};

Term real(Term x) { return x.builder().cast(x, x.builder().getF32Type()); }

Term clamped(Term x, int64_t low, int64_t high) {
  ir::Builder& b = x.builder();
  const Value notBelow = b.apply<ir::MaxOp>(x, b.like(x, low));
  return b.apply<ir::MinOp>(notBelow, b.like(x, high));
}

/// The weight that joins an element and a window along one axis, from their positions; null for 1.
using Weight = Value (*)(const Stencil&, const ir::Slide&, Term element, Term window);

Value box(const Stencil& stencil, const ir::Slide& slide, Term element, Term window) {
  if (!stencil.isUp() || (slide.size % slide.stride == 0 && slide.padding % slide.stride == 0))
    return {};
  const Term tap = element - window * slide.stride + slide.padding;
  return real(tap.builder().compare(ir::Comparison::eq, tap, clamped(tap, 0, slide.size - 1)));
}

Value triangle(const Stencil& /*stencil*/, const ir::Slide& slide, Term element, Term window) {
  if (slide.stride == 1)
    return {};
  ir::Builder& b = element.builder();
  // In units of half a fine element, from the centre of the first coarse one.
  const int64_t unit = 2 * slide.stride;
  const Term centre = clamped(element * 2 + (1 - slide.stride), 0, (slide.count - 1) * unit);
  const Term distance = clamped(b.apply<ir::AbsOp>(centre - window * unit), 0, unit);
  return real(unit - distance) * (1.0 / static_cast<double>(unit));
}

/// The first factor times the weights that follow it. A weight of zero cancels even infinity.
Term weighted(llvm::ArrayRef<Term> factors) {
  if (factors.size() == 1)
    return factors.front();
  ir::Builder& b = factors.front().builder();
  const Value weight = ir::productOf(factors.drop_front());
  return b.onlyWhere(b.compare(ir::Comparison::ne, weight, 0.0), factors.front()) * weight;
}

/// The linear map that `forward` makes of x, with the one that `backward` makes as its derivative.
Tensor resample(SpatialSite& site, const Tensor& x, llvm::ArrayRef<ir::Slide> slides, Weight weight,
                const Stencil& forward, const Stencil& backward, Here here) {
  auto apply = [&](const Stencil& stencil, const Tensor& source) {
    llvm::SmallVector<Value> factors = {stencil.read(site.use(source))};
    for (const int64_t axis : llvm::seq(site.axes())) {
      auto [window, element] = stencil.positions(axis);
      window = site.builder().broadcast(window, ir::shapeOf(element));
      if (stencil.isUp())
        std::swap(window, element);
      if (const Value factor = weight(stencil, slides[axis], element, window))
        factors.push_back(factor);
    }
    return site.finish(stencil.reduce(ir::Reducer::sum, factors, weighted));
  };
  return withDerivative(
      apply(forward, x), {x}, [&](const Tensor& g) { return std::vector{apply(backward, g)}; },
      here);
}

/// Positions are i32, and `triangle` counts in half positions.
void checkPositions(const SpatialSite& site, llvm::ArrayRef<ir::Slide> slides) {
  site.checkWindows(slides, ir::shapeOf(site.x()).back());
  const auto lengths = llvm::map_to_vector(slides, [](const ir::Slide& slide) {
    return slide.end() + slide.padding + slide.stride - 1;
  });
  if (ir::product(lengths) > INT32_MAX / 4)
    site.reject("at most 2^29 positions in a channel", ir::describe(lengths));
}

llvm::SmallVector<ir::Slide> slidesOf(const SpatialSite& site, const PoolOptions& options) {
  const ir::Dims kernel = site.perAxis("a kernel", options.kernel.list, 1);
  const ir::Dims strides =
      site.perAxis("a stride", options.stride.value_or(options.kernel).list, 1);
  const ir::Dims padding = site.perAxis("a padding", options.padding.list, 0);
  const ir::Dims dilations = site.perAxis("a dilation", options.dilation.list, 1);
  llvm::SmallVector<ir::Slide> slides;
  for (auto [size, stride, dilation, margin] : llvm::zip(kernel, strides, dilations, padding)) {
    if (2 * margin > size)
      site.reject(fmt::format("a padding of at most half the kernel of {}", size),
                  std::to_string(margin));
    slides.push_back({.size = size, .stride = stride, .dilation = dilation, .padding = margin});
  }
  site.countWindows(slides, options.ceilMode);
  return slides;
}

/// Without the copy, fusion would compute a pool again in each of its users, from the larger
/// tensor.
Term stored(Term x) { return x.builder().apply<ir::CopyOp>(x); }

// The backward pass keeps only which element of its plane won each window.
Selection greatest(SpatialSite& site, const Tensor& x, llvm::ArrayRef<ir::Slide> slides,
                   Here here) {
  checkPositions(site, slides);
  ir::Builder& b = site.builder();
  const llvm::ArrayRef<int64_t> lengths = ir::spatialOf(site.x());
  ir::Dims plane(ir::shapeOf(site.x()));
  plane.front() = plane.back() = 1;

  const Stencil down = Stencil::down(b, slides);
  const Value windows = down.read(site.x(), -HUGE_VAL);
  const Value y = stored(down.reduce(ir::Reducer::max, windows));
  const Value numbers = down.read(b.reshape(b.iota({ir::product(plane)}, 0), plane), INT32_MAX);
  const Value winners =
      down.reduce(ir::Reducer::min, {windows, down.own(y), numbers}, [&](llvm::ArrayRef<Term> tap) {
        const Value loses = b.compare(ir::Comparison::lt, tap[0], tap[1]);
        return b.select(loses, b.like(tap[2], INT32_MAX), tap[2]);
      });

  auto derivative = [&](const Tensor& g) {
    const Stencil up = Stencil::up(b, slides, lengths);
    llvm::SmallVector<Value> operands = {up.read(site.use(g)), up.read(winners)};
    for (const int64_t axis : llvm::seq(site.axes()))
      operands.push_back(up.positions(axis).first * ir::product(lengths.drop_front(axis + 1)));
    const Value dX = up.reduce(ir::Reducer::sum, operands, [&](llvm::ArrayRef<Term> tap) {
      Term number = tap[2];
      for (const Term next : tap.drop_front(3))
        number = number + next;
      return b.onlyWhere(b.compare(ir::Comparison::eq, tap[1], number), tap[0]);
    });
    return std::vector{site.finish(dX)};
  };
  return {withDerivative(site.finish(y), {x}, derivative, here), site.finish(winners)};
}

/// How many elements of x, and perhaps of its padding, each window of `y` holds.
Term sharesOf(SpatialSite& site, llvm::ArrayRef<ir::Slide> slides, Value y, bool countsPadding) {
  ir::Builder& b = site.builder();
  ir::Dims shape(ir::shapeOf(y));
  shape.front() = shape.back() = 1;
  Term count = b.constant(shape, b.getI32Type(), 1);
  for (auto [axis, slide] : llvm::zip(llvm::seq(site.axes()), slides)) {
    const int64_t margin = countsPadding ? slide.padding : 0;
    const int64_t length = ir::spatialOf(site.x())[axis] + 2 * margin;
    const Term start = b.iota(shape, axis + 1) * slide.stride + (margin - slide.padding);
    const Term end = clamped(start + slide.size, 0, length);
    count = count * (end - clamped(start, 0, length));
  }
  return real(count);
}

} // namespace

Tensor maxPool(const Tensor& x, const PoolOptions& options, Here here) {
  SpatialSite site("maxPool", here, x);
  return greatest(site, x, slidesOf(site, options), here).values;
}

Selection maxPoolWithIndices(const Tensor& x, const PoolOptions& options, Here here) {
  SpatialSite site("maxPoolWithIndices", here, x);
  return greatest(site, x, slidesOf(site, options), here);
}

Tensor averagePool(const Tensor& x, const PoolOptions& options, Here here) {
  SpatialSite site("averagePool", here, x);
  ir::Builder& b = site.builder();
  const auto slides = slidesOf(site, options);
  if (llvm::any_of(slides, [](const ir::Slide& slide) { return slide.dilation > 1; }))
    site.reject("a dilation of 1", ir::describe(options.dilation.list));
  checkPositions(site, slides);
  const Term sums = site.use(resample(site, x, slides, box, Stencil::down(b, slides),
                                      Stencil::up(b, slides, ir::spatialOf(site.x())), here));
  const auto taps = llvm::map_to_vector(slides, [](const ir::Slide& slide) { return slide.size; });
  const Value count = options.countsPadding && !options.ceilMode
                          ? b.like(sums, ir::product(taps))
                          : sharesOf(site, slides, sums, options.countsPadding);
  return site.finish(stored(sums / count));
}

Tensor globalMaxPool(const Tensor& x, Here here) {
  SpatialSite site("globalMaxPool", here, x);
  const auto slides = llvm::map_to_vector(ir::spatialOf(site.x()), [](int64_t length) {
    return ir::Slide{.size = length, .stride = length};
  });
  return reshape(greatest(site, x, slides, here).values, {x.size(0), x.size(-1)}, here);
}

Tensor globalAveragePool(const Tensor& x, Here here) {
  SpatialSite site("globalAveragePool", here, x);
  ir::Builder& b = site.builder();
  const Term sums =
      b.reduce(ir::Reducer::sum, site.x(), llvm::to_vector(llvm::seq<int64_t>(1, x.rank() - 1)));
  const Value means = sums / b.like(sums, ir::product(ir::spatialOf(site.x())));
  return site.finish(b.reshape(means, {x.size(0), x.size(-1)}));
}

Tensor upsample(const Tensor& x, const Spatial& factor, Interpolation interpolation, Here here) {
  SpatialSite site("upsample", here, x);
  if (interpolation == Interpolation::cubic)
    site.reject("nearest or linear interpolation", "cubic, for which there is `interpolate`");
  const bool isLinear = interpolation == Interpolation::linear;
  const ir::Dims factors = site.perAxis("a factor", factor.list, 1);
  llvm::SmallVector<ir::Slide> slides;
  ir::Dims lengths;
  for (auto [count, stride] : llvm::zip(ir::spatialOf(site.x()), factors)) {
    const int64_t overlap = isLinear ? stride / 2 : 0;
    slides.push_back(
        {.count = count, .size = stride + 2 * overlap, .stride = stride, .padding = overlap});
    lengths.push_back(count * stride);
  }
  checkPositions(site, slides);
  // Linear interpolation has fewer taps in all if it takes the axes one after another.
  if (isLinear && llvm::count(factors, 1) < site.axes() - 1) {
    Tensor y = x;
    for (const int64_t axis : llvm::reverse(llvm::seq(site.axes()))) {
      Spatial alone = 1;
      alone.list.resize(site.axes(), 1);
      alone.list[axis] = factors[axis];
      y = upsample(y, alone, interpolation, here);
    }
    return y;
  }
  return resample(site, x, slides, isLinear ? triangle : box,
                  Stencil::up(site.builder(), slides, lengths),
                  Stencil::down(site.builder(), slides), here);
}

} // namespace ingot
