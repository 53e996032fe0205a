#include "importer/ops/indices.h"

#include "importer/ops/integers.h"

#include <ingot/regions.h>

namespace ingot::importer {

Tensor atLeastVector(const Value& x) { return (x.rank() == 0 ? x.reshaped({1}) : x).whole(); }

Tensor fromStart(const Tensor& indices, int64_t size) {
  return where(indices < 0, indices + size, indices);
}

Tensor cutTo(Tensor x, const Shape& shape, int except) {
  for (int axis = 0; axis < x.rank(); ++axis)
    if (axis != except && x.size(axis) > shape.at(axis))
      x = slice(x, axis, 0, shape[axis]);
  return x;
}

Value updatesOf(const Call& call, std::string_view name) {
  return call.operand(name, call.dtype()).as(call.dtype() == f32 ? f32 : i32);
}

Tensor written(const Call& call, const Tensor& x, const Tensor& updates, ScatterReduction reduction,
               const std::function<Tensor(const Tensor&, const Tensor&)>& write,
               const std::function<Tensor(const Tensor&)>& read) {
  if (reduction == ScatterReduction::sum || reduction == ScatterReduction::prod) {
    const auto inType = [&](DType dtype) {
      return write(Value(x).as(dtype).stored(), Value(updates).as(dtype).stored());
    };
    return computedExactly(call, inType).whole();
  }
  Tensor y = write(x, updates);
  if (reduction != ScatterReduction::replace || x.dtype() != f32)
    return y;
  return withDerivative(y, {x, updates}, [&](const Tensor& g) {
    return std::vector{write(g, fullLike(updates, 0)), read(g)};
  });
}

} // namespace ingot::importer
