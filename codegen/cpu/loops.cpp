// Plain loops, with the lanes along the last axis or in register blocks, and what the reductions
// share with them.

#include "codegen/cpu/loops.h"

#include "codegen/cpu/block.h"
#include "codegen/cpu/emitters.h"
#include "codegen/cpu/streaming.h"
#include "codegen/cpu/workload.h"
#include "codegen/kernel/scalar_ops.h"

#include <mlir/Dialect/Utils/StaticValueUtils.h>

#include <numeric>

namespace ingot::codegen::cpu {
namespace {

constexpr int64_t kMostFoldedVectors = 32;
/// If so many loads are the same in every row, as a stencil's weights are, rows share them.
constexpr int64_t kLeastSharedLoads = 8;
constexpr int64_t kMostSharingRows = 8;
/// Rows along several axes also share more of a stencil's inputs.
constexpr int64_t kMostAlongOneAxis = 4;

/// The axis along which a load or a store is contiguous, if it is strided within the block's lanes.
std::optional<int64_t> transposedAxis(const Kernel& kernel, const Block& block) {
  llvm::SmallVector<const ir::Layout*> layouts;
  for (const Store& store : kernel.stores)
    layouts.push_back(&store.at);
  for (const Leaf& leaf : kernel.leaves)
    if (leaf.kind == Leaf::Kind::load)
      layouts.push_back(&leaf.at);
  for (const ir::Layout* at : layouts) {
    const int64_t axis = llvm::find(at->strides, 1) - at->strides.begin();
    if (axis < std::ssize(at->strides) && !block.spans(axis) &&
        at->strides[block.inner.back().axis] > 1)
      return axis;
  }
  return std::nullopt;
}

/// A register block for a loop that vectors along the last axis would serve badly.
std::optional<Block> blockOfLoop(const Kernel& kernel, int64_t lanes) {
  const int64_t last = std::ssize(kernel.space) - 1;
  if (last == 0)
    return std::nullopt;
  const int64_t most = std::min(mostVectorsOf(kernel), lanes);
  // Rows shorter than a vector share vectors.
  Block block = {.inner = foldIntoLanes(kernel.space, lanes, most)};
  // Whole lines of a transposed operand matter more than full vectors.
  if (block.vectors(lanes) > 2 && transposedAxis(kernel, block))
    block.inner = foldIntoLanes(kernel.space, lanes, 1);
  // A few short rows that end in a part of a vector share too, if that leaves none partly empty.
  const int64_t width = kernel.space[last];
  const int64_t rows = lanes / std::gcd(width, lanes);
  if (width > lanes && rows > 1 && rows <= kernel.space[last - 1] &&
      rows * width <= std::min(mostVectorsOf(kernel), kMostFoldedVectors) * lanes &&
      !transposedAxis(kernel, block) && sharedLoads(kernel, last - 1) < kLeastSharedLoads)
    return Block{.inner = {{last - 1, rows}, {last, width}}};
  int64_t room = llvm::bit_floor<uint64_t>(most / block.vectors(lanes));
  auto add = [&](int64_t axis, int64_t count) {
    count = std::min({kernel.space[axis], count, room});
    if (count > 1)
      block.outer.insert(block.outer.begin(), {axis, count});
    room /= count;
  };
  if (const std::optional<int64_t> axis = transposedAxis(kernel, block))
    add(*axis, lanes);
  room = std::min(room, kMostSharingRows);
  for (int64_t axis = last - 1;
       axis >= 0 && !block.spans(axis) && sharedLoads(kernel, axis) >= kLeastSharedLoads; --axis)
    add(axis, kMostAlongOneAxis);
  // Blocks are visited by nested loops, which find a short row's place more quickly.
  const bool hasShortRows = last > 1 && kernel.space[last] <= 2 * lanes;
  return block.outer.size() + block.inner.size() > 1 || hasShortRows ? std::optional(block)
                                                                     : std::nullopt;
}

/// A heavy loop, such as an LSTM's gates, is worth sharing out with fewer elements.
int64_t taskElementsOf(const Kernel& kernel) {
  constexpr int64_t kLightWork = 16;
  constexpr int64_t kMostDivision = 8;
  const int64_t work =
      kernel.kind == ir::FusionKind::loop ? Workload(kernel).of(valuesOf(kernel.stores)) : 0;
  return kTaskElements /
         llvm::bit_floor<uint64_t>(std::clamp<int64_t>(work / kLightWork, 1, kMostDivision));
}

int64_t emitBlocks(KernelBuilder& k, const Block& block) {
  Evaluator shared(k);
  shared.hoistStores();
  return forBlocks(k, k.kernel.space, block, kTaskElements / block.points(),
                   [&](const Vals& corner, const Block& own) {
                     BlockEvaluator(k, shared.at(corner), own).store(k.kernel.stores);
                   });
}

} // namespace

int64_t sharedLoads(const Kernel& kernel, int64_t axis) {
  return llvm::count_if(kernel.leaves, [&](const Leaf& leaf) {
    return leaf.kind == Leaf::Kind::load && leaf.at.strides.back() != 0 &&
           leaf.at.strides[axis] == 0;
  });
}

Blocks rowBlocks(const Kernel& kernel) {
  const llvm::ArrayRef<int64_t> space = kernel.space;
  return {ir::product(space.drop_back()),
          std::max<int64_t>(taskElementsOf(kernel) / space.back(), 1)};
}

void forRows(KernelBuilder& k, Val block, llvm::function_ref<void(Evaluator)> body) {
  const llvm::ArrayRef<int64_t> space = k.kernel.space;
  const Blocks rows = rowBlocks(k.kernel);
  Evaluator shared(k);
  shared.hoistStores();
  for (const Reduction& reduction : k.kernel.reductions)
    shared.hoist(reduction.input);
  const Val begin = rows.begin(block);
  k.forRange(begin, rows.end(begin), 1,
             [&](Val row) { body(shared.at(k.unflatten(row, space.drop_back()))); });
}

void forColumns(KernelBuilder& k, Val begin, Val end, int64_t width,
                llvm::function_ref<void(Val, Mask)> body) {
  const int64_t size = k.kernel.space.back();
  if (width > k.lanes && width <= size) {
    const Val length = end - begin;
    const Val rest = length % width;
    const Val wideEnd = end - rest;
    k.withLanes(width, [&] { k.forRange(begin, wideEnd, width, [&](Val i) { body(i, {}); }); });
    if (mlir::isConstantIntValue(mlir::Value(rest), 0))
      return;
    begin = wideEnd;
  }
  k.forVectors(begin, end, size, body);
}

Val identityOf(KernelBuilder& k, const Reduction& reduction) {
  const mlir::Type element = reduction.result.getType();
  return codegen::identityOf(reduction.reducer, element).as(k, k.vectorOf(element));
}

void storeRow(KernelBuilder& k, Evaluator row, Val begin, Val end,
              llvm::function_ref<Val(Val, Mask)> anchor) {
  const Kernel& kernel = k.kernel;
  row.hoistStores();
  forColumns(k, begin, end, Workload(kernel).lanesFor(valuesOf(kernel.stores), k.target),
             [&](Val column, Mask mask) {
               Evaluator point = row.along(std::ssize(kernel.space) - 1, column, mask);
               if (anchor)
                 point.give(kernel.anchorResult, anchor(column, mask));
               point.store(kernel.stores);
             });
}

int64_t emitLoop(KernelBuilder& k) {
  if (const std::optional<Block> block = blockOfLoop(k.kernel, k.lanes))
    return emitBlocks(k, *block);
  const Blocks rows = rowBlocks(k.kernel);
  const Blocks columns = {k.kernel.space.back(), taskElementsOf(k.kernel)};
  const Vals task = k.unflatten(k.task(), {rows.count(), columns.count()});
  const Val begin = columns.begin(task[1]);
  const auto storeRows = [&] {
    forRows(k, task[0],
            [&](Evaluator row) { storeRow(k, std::move(row), begin, columns.end(begin)); });
  };
  if (streamsResults(k.kernel, k.target))
    k.withStreaming(storeRows);
  else
    storeRows();
  return rows.count() * columns.count();
}

} // namespace ingot::codegen::cpu
