// Leaves every reduce with one axis that is short enough for one task. A longer axis is reduced in
// blocks and then over the blocks, so that threads can share the work. The blocks depend on the
// shape and the device alone, so this pass, and not the thread count, fixes the order of each sum.
// An update uses the CPU's blocks on every device.
//
//   reduce [8, 128, 768] over 0, 1   =>   reshape to [16, 64, 768], reduce over 1, reduce over 0

#include "passes/passes.h"

namespace ingot::passes {
namespace {

Blocking blockingOf(Blocking columns, ArrayRef<int64_t> shape, int64_t axis) {
  // A column reduction adds whole rows, one after another.
  if (product(shape.drop_front(axis + 1)) > 1)
    return columns;
  // A whole row can fuse with what uses its result, as in a softmax, but a few long rows would
  // leave threads idle.
  const bool fewRows = product(shape.take_front(axis)) < 8;
  return {.limit = fewRows ? 1 << 16 : 1 << 18, .block = 1 << 14};
}

/// Reduces the adjacent axes [first, last] of x, which stay at size 1. With `keepsAxes`, the first
/// blocks are cut from the last of those axes where they are the same blocks: the others stay
/// apart, so a value that is broadcast along them need not be stored.
Value reduceRun(Builder& b, Blocking columns, bool keepsAxes, Reducer reducer, Value x,
                int64_t first, int64_t last) {
  Dims kept(shapeOf(x));
  Dims merged(kept);
  merged[first] = product(ArrayRef(kept).slice(first, last - first + 1));
  merged.erase(merged.begin() + first + 1, merged.begin() + last + 1);
  std::fill(kept.begin() + first, kept.begin() + last + 1, 1);

  const Blocking blocking = blockingOf(columns, merged, first);
  if (keepsAxes && merged[first] > blocking.limit && shapeOf(x)[last] % blocking.block == 0) {
    x = b.reduceBlocks(reducer, x, last, blocking.block);
    merged[first] /= blocking.block;
  }
  x = b.reshape(x, merged);
  while (shapeOf(x)[first] > blocking.limit)
    x = b.reduceBlocks(reducer, x, first, blocking.block);
  return b.reshape(b.reduce(reducer, x, {first}), kept);
}

} // namespace

void splitReductions(mlir::ModuleOp module) {
  const Target& target = Target::of(module);
  for (ReduceOp reduce : collect<ReduceOp>(module)) {
    const bool isUpdate = phaseOf(reduce->getParentOfType<Function>()) == Phase::apply;
    const Blocking columns = isUpdate ? kPortableColumns : target.columns;
    const bool keepsAxes = !isUpdate && target.columnsInRows.most > 0;
    Builder b = Builder::before(reduce);
    Value x = reduce.getX();
    // An axis of size 1 may as well be reduced, and so does not end a run of adjacent ones.
    auto isReduced = [&](int64_t axis) { return shapeOf(reduce)[axis] == 1; };
    for (int64_t last = rankOf(x) - 1; last >= 0; --last) {
      if (!isReduced(last) || shapeOf(x)[last] == 1)
        continue;
      int64_t first = last;
      while (first > 0 && isReduced(first - 1))
        --first;
      x = reduceRun(b, columns, keepsAxes, reduce.getReducer(), x, first, last);
    }
    reduce.replaceAllUsesWith(x);
    reduce.erase();
  }
}

} // namespace ingot::passes
