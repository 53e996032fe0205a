#include "passes/numerics/convolution/phases.h"

#include "ir/interpreter/array.h"

#include <numeric>

namespace ingot::passes {

using namespace ingot::ir;

std::vector<Phases> phasesOf(const Slide& forward, int64_t length) {
  std::vector<Phases> runs;
  for (const int64_t phase : llvm::seq(std::min(forward.stride, length))) {
    Slide slide = {.count = llvm::divideCeilSigned(length, forward.stride),
                   .dilation = forward.dilation / std::gcd(forward.stride, forward.dilation)};
    Dims taps;
    for (const int64_t tap : llvm::reverse(llvm::seq(forward.size))) {
      const int64_t distance = tap * forward.dilation - forward.padding - phase;
      if (distance % forward.stride != 0)
        continue;
      if (taps.empty())
        slide.padding = distance / forward.stride;
      taps.push_back(tap);
    }
    slide.size = std::ssize(taps);
    if (runs.empty() || runs.back().slide != slide)
      runs.push_back({slide});
    runs.back().taps.push_back(taps);
  }
  return runs;
}

Term filterOf(Builder& b, Value weight, int64_t groups, ArrayRef<Phases> axes) {
  const size_t count = axes.size();
  const int64_t inputs = shapeOf(weight)[count];
  const int64_t outputs = shapeOf(weight).back() / groups;
  Dims order = {groups};
  for (const Phases& axis : axes)
    order.push_back(std::ssize(axis.taps));
  order.push_back(inputs);
  for (const Phases& axis : axes)
    order.push_back(axis.slide.size);

  std::vector<int32_t> rows;
  forEachIndex(order, [&](const Dims& i) {
    int64_t tap = 0;
    for (size_t axis = 0; axis < count; ++axis)
      tap = tap * shapeOf(weight)[axis] + axes[axis].taps[i[1 + axis]][i[2 + count + axis]];
    rows.push_back(static_cast<int32_t>((tap * inputs + i[1 + count]) * groups + i[0]));
  });
  const Value table = b.reshape(weight, {countOf(weight) / outputs, outputs});
  if (llvm::equal(rows, llvm::seq<int64_t>(rows.front(), rows.front() + std::ssize(rows))))
    return b.slice(table, 0, rows.front(), std::ssize(rows));
  const mlir::DenseIntElementsAttr indices = b.getI32TensorAttr(rows);
  return b.apply<GatherOp>(typeOf(table).clone({std::ssize(rows), outputs}), table,
                           b.apply<ConstantOp>(indices.getType(), indices));
}

} // namespace ingot::passes
