#include "ir/transforms/block_order.h"

#include <mlir/IR/Operation.h>

namespace ingot::passes {
namespace {

/// Between two neighbours there is room for 2^18 ops that move there one after another.
constexpr int64_t kGap = int64_t{1} << 36;
constexpr int64_t kStep = int64_t{1} << 18;

} // namespace

void BlockOrder::moveBefore(mlir::Operation* op, mlir::Operation* place) {
  if (op == place)
    return;
  op->moveBefore(place);
  const int64_t previous = positions_.lookup(op->getPrevNode());
  const int64_t step = std::min(kStep, (positions_.at(place) - previous) / 2);
  positions_[op] = previous + step;
  if (step == 0)
    renumber();
}

void BlockOrder::renumber() {
  int64_t position = 0;
  for (mlir::Operation& op : block_)
    positions_[&op] = position += kGap;
}

} // namespace ingot::passes
