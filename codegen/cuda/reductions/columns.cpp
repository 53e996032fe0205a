// A column reduction. A warp takes neighbouring strips of one row at a time.

#include "codegen/cuda/reductions/reducers.h"
#include "codegen/cuda/source/strip.h"

namespace ingot::codegen::cuda {

Grid emitColumnReduction(const Kernel& kernel, SumOrder order) {
  const int64_t axis = *kernel.axis;
  const int64_t last = std::ssize(kernel.space) - 1;
  const int64_t width = stripWidth(kernel);
  const int64_t shares = order == SumOrder::portable ? 1 : sharesOfColumn(kernel.space[axis]);
  const int64_t lanes = kColumnThreads / shares;
  ir::Dims lines = kernel.space;
  lines[axis] = 1;
  const int64_t strips = ir::product(lines) / width;

  Source s;
  s.line("const int share = threadIdx.x / {};", lanes);
  s.line("const Index strip = {0} * {1} + threadIdx.x % {1};", kBlock, lanes);
  const std::vector<std::string> indices = unflatten(s, "strip", lines, width);
  const Point line = Point(kernel, s).at(llvm::ArrayRef(indices).drop_back());
  std::vector<std::string> totals;
  for (const Reduction& reduction : kernel.reductions) {
    totals.push_back(declarePack(s, reduction.result.getType(), width));
    s.unrolled("e", width, [&] { s.line("{}[e] = {};", totals.back(), identityOf(reduction)); });
  }

  auto addRow = [&] {
    const std::vector<Store> stores = kernel.pointStores();
    const auto packs = llvm::map_to_vector(
        stores, [&](const Store& store) { return declarePack(s, store.element, width); });
    llvm::SmallVector<mlir::Value> needed = inputsOf(kernel.reductions);
    needed.append(valuesOf(stores));
    Strip strip(kernel, s, line.at(axis, "row"), last, indices[last], width);
    strip.forEach(needed, [&](Point& point) {
      for (auto [reduction, total] : llvm::zip(kernel.reductions, totals))
        s.line("{0}[e] = {1}::of({0}[e], {2});", total, reducerOf(reduction, order),
               point[reduction.input]);
      for (auto [store, pack] : llvm::zip(stores, packs))
        s.line("{}[e] = {};", pack, point[store.value]);
    });
    for (auto [store, pack] : llvm::zip(stores, packs))
      strip.write(store, pack);
  };
  s.block(fmt::format("if (strip < {})", strips), [&] {
    // Unrolling lets loads overlap, unless there are stores between them.
    s.line("#pragma unroll {}", kernel.pointStores().empty() ? 4 : 1);
    s.block(fmt::format("for (Index row = share; row < {}; row += {})", kernel.space[axis], shares),
            addRow);
  });

  Strip result(kernel, s, line, last, indices[last], width);
  for (auto [reduction, total] : llvm::zip(kernel.reductions, totals)) {
    if (shares > 1)
      s.line("combineShares<{}, {}, {}>({});", reducerOf(reduction, order), shares, lanes, total);
    result.give(reduction.result, total);
  }
  s.line("if (share > 0 || strip >= {}) return;", strips);
  result.store(kernel.lineStores());
  return {.definitions = reducerDefinitions(),
          .body = s.take(),
          .blocks = llvm::divideCeilSigned(strips, lanes),
          .threads = kColumnThreads};
}

} // namespace ingot::codegen::cuda
