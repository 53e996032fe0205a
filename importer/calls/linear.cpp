#include "importer/calls/linear.h"

#include <ingot/ops.h>

namespace ingot::importer {

Value linearLayer(const Value& x, const Value& weight, const Value& bias) {
  // The rows may come in any order.
  const bool keepsOrder = x.positionOf(-1) == x.rank() - 1;
  const Order order = keepsOrder ? x.order() : naturalOrder(x.rank());
  return {matmul(x.whole(order), weight.whole(), bias.defined() ? bias.whole() : Tensor()), order};
}

} // namespace ingot::importer
