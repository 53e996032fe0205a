#include "importer/ops/reducing.h"

#include <ingot/functions.h>

namespace ingot::importer {

Value reducedOver(const Call& call, Value x, const std::vector<int>& axes,
                  const std::function<Tensor(const Tensor&, const Axes&)>& reduce) {
  std::vector<int> positions;
  positions.reserve(axes.size());
  for (const int axis : axes)
    positions.push_back(x.positionOf(axis));
  if (x.rank() == 0) {
    x = x.reshaped({1});
    positions = {0};
  }
  return Value(reduce(x.whole(x.order()), keep(positions)), x.order()).reshaped(call.shape());
}

Value numbersOf(const Call& call, std::string_view name) {
  return call.operand(name, commonTypeOf(call, name, name));
}

DType commonTypeOf(const Call& call, std::string_view first, std::string_view second) {
  return call.dtypeOf(first) == f32 || call.dtypeOf(second) == f32 ? f32 : i32;
}

LossTotal lossTotalOf(const Call& call) {
  return static_cast<LossTotal>(axisAmong(call.integer("reduction", 1), 3));
}

Tensor totalOf(const Call& call, const Tensor& losses) {
  const LossTotal total = lossTotalOf(call);
  if (total == LossTotal::none)
    return losses;
  return total == LossTotal::mean ? mean(losses) : sum(losses);
}

} // namespace ingot::importer
