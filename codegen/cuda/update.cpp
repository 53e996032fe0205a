// The update of a slice at a run-time position. In place there is a thread for each element of the
// slice, and otherwise one for each element of the result.

#include "codegen/cuda/emitters.h"
#include "codegen/cuda/source/strip.h"

namespace ingot::codegen::cuda {

Grid emitUpdate(const Kernel& kernel) {
  auto update = mlir::cast<ir::UpdateSliceOp>(kernel.anchor);
  const int64_t axis = ir::rankOf(update.getStarts());
  const bool inPlace = kernel.updatesInPlace;
  const llvm::ArrayRef<int64_t> slice = ir::shapeOf(update.getValues());
  const llvm::ArrayRef<int64_t> visited = inPlace ? slice : ir::shapeOf(update);

  Source s;
  s.line("const long long thread = blockIdx.x * {}ll + threadIdx.x;", kThreads);
  s.line("if (thread >= {}) return;", ir::product(visited));
  const Point own = Point(kernel, s).at(unflatten(s, "Index(thread)", visited));
  const std::string start = Point(own)[kernel.input(update.getStarts())];
  s.line("const long long moved = thread / {} % {} {} int({});",
         ir::product(visited.drop_front(axis + 1)), visited[axis], inPlace ? '+' : '-', start);
  const Point other = own.at(axis, "Index(moved)");
  const auto copy = [&](mlir::Value operand, Point from, Point to) {
    to.give(kernel.anchorResult, from[kernel.input(operand)]);
    to.store(kernel.stores);
  };
  s.block(fmt::format("if (moved >= 0 && moved < {})", inPlace ? kernel.space[axis] : slice[axis]),
          [&] { copy(update.getValues(), inPlace ? own : other, inPlace ? other : own); });
  if (!inPlace)
    s.block("else", [&] { copy(update.getBase(), own, own); });
  return {.body = s.take(),
          .blocks = llvm::divideCeilSigned(ir::product(visited), kThreads),
          .threads = kThreads};
}

} // namespace ingot::codegen::cuda
