// Slices whose position is known only at run time.

#include "frontend/graph/op_site.h"

#include <ingot/ops.h>

namespace ingot {

using detail::OpSite;

namespace {

/// One start for each position of the axes before `axis`.
ir::Term startsFor(OpSite& site, mlir::Value x, int64_t axis, const Tensor& start) {
  return site.broadcast(site.use(start, "a start", {i32}), ir::shapeOf(x).take_front(axis),
                        "the start ");
}

} // namespace

Tensor sliceAt(const Tensor& x, int axis, const Tensor& start, int64_t size, Here here) {
  OpSite site(here, {x, start});
  ir::Builder& b = site.builder();
  const mlir::Value whole = site.use(x);
  const int64_t along = site.axisOf(whole, axis);
  const int64_t length = x.shape()[along];
  const mlir::Value starts = startsFor(site, whole, along, start);
  if (size < 1 || size > length || ir::countOf(starts) > INT32_MAX / length)
    site.fail("cannot take {} positions of axis {} of {}", size, axis, toString(x.shape()));

  const ir::Dims places = {ir::countOf(starts), size};
  const ir::Term position = b.iota(places, 1) + b.reshape(starts, {places[0], 1});
  const mlir::Value isInside =
      b.apply<ir::AndOp>(b.compare(ir::Comparison::ge, position, 0.0),
                         b.compare(ir::Comparison::lt, position, static_cast<double>(length)));
  // A position beyond its own line must not land in the next one, where no check would see it.
  const mlir::Value row =
      places[0] == 1
          ? position
          : b.select(isInside, b.iota(places, 0) * static_cast<double>(length) + position,
                     b.like(position, -1));
  const int64_t inner = ir::product(ir::shapeOf(whole).drop_front(along + 1));
  const mlir::Value rows = b.apply<ir::GatherOp>(
      ir::typeOf(whole).clone({ir::product(places), inner}),
      b.reshape(whole, {places[0] * length, inner}), b.reshape(row, {ir::product(places)}));
  Shape shape = x.shape();
  shape[along] = size;
  return site.finish(b.reshape(rows, shape));
}

Tensor updateSlice(const Tensor& x, int axis, const Tensor& start, const Tensor& values,
                   Here here) {
  OpSite site(here, {x, start, values});
  const mlir::Value base = site.use(x);
  const int64_t along = site.axisOf(base, axis);
  const mlir::Value slice = site.use(values, "the values", {x.dtype()});
  Shape others = values.shape();
  if (values.rank() == x.rank())
    others[along] = x.shape()[along];
  if (others != x.shape())
    site.fail("cannot put {} into {} along axis {}", toString(values.shape()), toString(x.shape()),
              axis);
  return site.finish(site.builder().apply<ir::UpdateSliceOp>(
      base.getType(), base, startsFor(site, base, along, start), slice));
}

} // namespace ingot
