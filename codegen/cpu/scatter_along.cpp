// A task owns a part of the result, and takes the updates of its lines in order: no atomics.

#include "codegen/cpu/along.h"
#include "codegen/kernel/scalar_ops.h"
#include "ir/along.h"

namespace ingot::codegen::cpu {
namespace {

using namespace along;

/// The elements that one task holds. Each reads all indices of its lines.
constexpr int64_t kScatterElements = 1 << 18;

/// Combines columns [begin, end) of a row of updates into the `count` places from `first` on. An
/// update that names none of those goes to a spare place, which costs less than a branch that
/// cannot be predicted.
void scatterElements(KernelBuilder& k, const Vals& row, Val begin, Val end, Val first,
                     int64_t count, llvm::function_ref<Pointer(Val place, Val column)> held) {
  auto op = mlir::cast<ir::ScatterAlongOp>(k.kernel.anchor);
  const int64_t width = ir::shapeOf(op.getIndices()).back();
  k.forVectors(begin, end, width, [&](Val start, Mask mask) {
    const Val indices = vectorAt(k, op.getIndices(), row, start, mask);
    const Val offsets = indices - k.splat(resize(first, k.getI32Type()));
    const Val places = select(offsets >= 0, atMost(offsets, count), count);
    forEachLane(k, places, mask ? width % k.lanes : k.lanes, [&](int64_t lane, Val place) {
      const Pointer to = held(place, start + lane);
      const Val next = elementAt(k, op.getUpdates(), with(row, start + lane));
      k.store(to, combine(op.getCombiner(), k.load(to, 0), next), 0);
    });
  });
}

/// Copies columns [begin, end) of a row of a scatter's base.
void loadBase(KernelBuilder& k, const Vals& row, Val begin, Val end, Pointer to) {
  const mlir::Value base = mlir::cast<ir::ScatterAlongOp>(k.kernel.anchor).getBase();
  k.forVectors(begin, end, k.kernel.space.back(), [&](Val column, Mask mask) {
    k.store(to + (column - begin), vectorAt(k, base, row, column, mask));
  });
}

int64_t scatterInRows(KernelBuilder& k, int64_t updates, mlir::Type element) {
  const int64_t length = k.kernel.space.back();
  const Blocks pieces = {length, std::min(length, kScatterElements)};
  const Outer outer(k, lastAxis(k), length + updates);
  const Vals task = k.unflatten(k.task(), {outer.blocks.count(), pieces.count()});
  const Val begin = pieces.begin(task[1]);
  const Val end = pieces.end(begin);
  const Pointer piece = scratchOf(k, pieces.block, element);
  outer.forEach(k, task[0], [&](const Vals& row) {
    loadBase(k, row, begin, end, piece);
    scatterElements(k, row, k.index(0), k.index(updates), begin, pieces.block,
                    [&](Val place, Val) { return piece + place; });
    storePiece(k, row, begin, end, piece);
  });
  return outer.blocks.count() * pieces.count();
}

int64_t scatterInColumns(KernelBuilder& k, int64_t updates, mlir::Type element) {
  auto op = mlir::cast<ir::ScatterAlongOp>(k.kernel.anchor);
  const int64_t length = k.kernel.space.end()[-2];
  const int64_t width = k.kernel.space.back();
  const int64_t pitch = llvm::alignTo(
      std::clamp<int64_t>(kScatterElements / length, 1, std::min(width, kMostColumns)), k.lanes);
  const Blocks columns = {width, pitch};
  const Blocks rows = {length, std::min(length, llvm::divideCeilSigned(kScatterElements, k.lanes))};
  const Outer outer(k, lastAxis(k) - 1, (length + updates) * width);
  const Vals task = k.unflatten(k.task(), {outer.blocks.count(), rows.count(), columns.count()});
  const Val first = rows.begin(task[1]);
  const Val end = rows.end(first);
  const Val left = columns.begin(task[2]);
  const Val right = columns.end(left);
  const Pointer block = scratchOf(k, (rows.block + 1) * pitch, element);
  auto held = [&](Val row) { return block + (row - first) * pitch; };

  outer.forEach(k, task[0], [&](const Vals& plane) {
    k.forRange(first, end, 1,
               [&](Val row) { loadBase(k, with(plane, row), left, right, held(row)); });
    k.forRange(0, updates, 1, [&](Val update) {
      const Vals from = with(plane, update);
      if (!movesRows(k, op.getIndices(), op.getAxis())) {
        scatterElements(k, from, left, right, first, rows.block, [&](Val place, Val column) {
          return block + (place * pitch + (column - left));
        });
        return;
      }
      const Val row = indexAt(k, op.getIndices(), from);
      const Val notBefore = row >= first;
      k.when(notBefore & (row < end), [&] {
        k.forVectors(left, right, width, [&](Val column, Mask mask) {
          const Pointer to = held(row) + (column - left);
          const Val next = vectorAt(k, op.getUpdates(), from, column, mask);
          k.store(to, combine(op.getCombiner(), k.load(to), next));
        });
      });
    });
    k.forRange(first, end, 1,
               [&](Val row) { storePiece(k, with(plane, row), left, right, held(row)); });
  });
  return outer.blocks.count() * rows.count() * columns.count();
}

} // namespace

int64_t emitScatterAlong(KernelBuilder& k) {
  auto op = mlir::cast<ir::ScatterAlongOp>(k.kernel.anchor);
  const int64_t axis = op.getAxis();
  const int64_t updates = ir::shapeOf(op.getIndices())[axis];
  return (axis == lastAxis(k) ? scatterInRows : scatterInColumns)(k, updates, ir::elementOf(op));
}

} // namespace ingot::codegen::cpu
