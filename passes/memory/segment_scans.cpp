// Gradient checkpointing for the loops that the plan has marked. The forward pass keeps only the
// carries between segments, and the backward pass runs each segment again before it goes back
// through it. With about sqrt(T) segments, T steps take the memory of 2 sqrt(T). No mark is left.
//
//   ingot.scan 100 {segments = 10}           ingot.scan 10, ten times
//   ingot.scan 100 reverse {backward}   =>   ingot.scan 10 and ingot.scan 10 reverse, ten times

#include "ir/transforms/ordering.h"
#include "ir/transforms/segments.h"
#include "passes/memory/ladder.h"

#include <map>

namespace ingot::passes {
namespace {

/// Each segment is a copy of the loops' ops, so this bounds the time to compile.
constexpr int64_t kMostSegments = 32;

} // namespace

Ladder segmentLadder(const ValueGraph& graph, RecomputeLevel level) {
  const Scans scans(Function(graph.entry).front());
  llvm::DenseMap<const Loop*, Rung> costs;
  for (auto [position, node] : llvm::enumerate(graph.nodes)) {
    if (const Loop* loop = scans.loopOf(node.op); loop && !node.backward) {
      costs[loop].seconds += node.seconds;
      costs[loop].bytes += graph.saved[position] ? node.bytes : 0;
    }
  }
  std::multimap<double, Rung> byPrice;
  for (const SmallVector<const Loop*>& family : scans.families()) {
    Operation* first = family.front()->scan;
    const int64_t count =
        std::min(kMostSegments, static_cast<int64_t>(std::sqrt(family.front()->steps())));
    Rung rung = {.action = "Recomputes segment by segment the scan in",
                 .subject = layerPattern(first),
                 .apply = [first, count](const Draft& draft) {
                   draft.mark(first, kSegments, mlir::Builder(first).getI64IntegerAttr(count));
                 }};
    for (const Loop* loop : family) {
      rung.seconds += costs.lookup(loop).seconds;
      rung.bytes += costs.lookup(loop).bytes / count * (count - 1);
    }
    if (rung.bytes > 0)
      byPrice.emplace(rung.price(), rung);
  }
  Ladder ladder;
  llvm::append_range(ladder.rungs, llvm::make_second_range(byPrice));
  if (level == RecomputeLevel::full)
    ladder.required = ladder.rungs.size();
  return ladder;
}

void segmentScans(mlir::ModuleOp module) {
  for (Function entry : module.getOps<Function>()) {
    const Scans scans(entry.front());
    if (scans.loops().empty())
      continue;
    scans.arrange(entry.front());
    for (const SmallVector<const Loop*>& family : scans.families()) {
      int64_t count = 0;
      for (const Loop* loop : family)
        if (const mlir::Attribute mark = loop->scan->removeDiscardableAttr(kSegments))
          count = std::min(mlir::cast<mlir::IntegerAttr>(mark).getInt(), loop->steps() / 2);
      if (count > 1)
        cutIntoSegments(family, count, /*reruns=*/true);
    }
    eraseDeadOps(entry.front());
  }
}

} // namespace ingot::passes
