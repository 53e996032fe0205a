// Gather, scatter and running totals along an axis.

#include "codegen/cpu/along.h"

#include "codegen/kernel/scalar_ops.h"
#include "ir/along.h"

namespace ingot::codegen::cpu {
namespace {

/// A piece of a line that stays in the L1 cache.
constexpr int64_t kPiece = 2048;
/// The columns of a task that walks down the axis before the last.
constexpr int64_t kMostColumns = 512;
/// The elements that one task of a scatter holds. Each reads all indices of its lines.
constexpr int64_t kScatterElements = 1 << 18;

int64_t lastAxis(const KernelBuilder& k) { return std::ssize(k.kernel.space) - 1; }

Vals with(Vals indices, std::initializer_list<Val> more) {
  indices.append(more);
  return indices;
}

/// One element of an operand of the anchor, in all lanes.
Val elementAt(KernelBuilder& k, mlir::Value operand, const Vals& indices) {
  return Evaluator(k).at(indices)[k.kernel.input(operand)];
}

/// A vector along the last axis of an operand of the anchor.
Val vectorAt(KernelBuilder& k, mlir::Value operand, const Vals& row, Val column, Mask mask) {
  return Evaluator(k).at(row).along(lastAxis(k), column, mask)[k.kernel.input(operand)];
}

Val indexAt(KernelBuilder& k, mlir::Value indices, const Vals& at) {
  return resize(k.firstLane(elementAt(k, indices, at)), k.getI64Type());
}

/// Whether each index serves a whole row, which can then move as vectors.
bool movesRows(const KernelBuilder& k, mlir::Value indices, int64_t axis) {
  return axis != lastAxis(k) && llvm::all_of(k.kernel.leavesBehind(k.kernel.input(indices)),
                                             [&](mlir::BlockArgument leaf) {
                                               return k.kernel.leafOf(leaf).at.strides.back() == 0;
                                             });
}

void forScalars(KernelBuilder& k, Num begin, Num end, llvm::function_ref<void(Val)> body) {
  k.withLanes(1, [&] { k.forRange(begin, end, 1, body); });
}

/// Runs the kernel's stores for columns [begin, end) of a row, which `piece` holds.
void storePiece(KernelBuilder& k, const Vals& row, Val begin, Val end, Pointer piece) {
  storeRow(k, Evaluator(k).at(row), begin, end,
           [&](Val column, Mask) { return k.load(piece + (column - begin)); });
}

/// Cuts the points of the space before `axis` into blocks of about a task's `work`, and runs `body`
/// for each point of one block.
struct Outer {
  Outer(const KernelBuilder& k, int64_t axis, int64_t work)
      : sizes(llvm::ArrayRef(k.kernel.space).take_front(axis)),
        blocks{ir::product(sizes), std::max<int64_t>(kTaskElements / work, 1)} {}

  void forEach(KernelBuilder& k, Val block, llvm::function_ref<void(const Vals&)> body) const {
    const Val begin = blocks.begin(block);
    k.forRange(begin, blocks.end(begin), 1, [&](Val point) { body(k.unflatten(point, sizes)); });
  }

  llvm::ArrayRef<int64_t> sizes;
  Blocks blocks;
};

/// One step of a running total. Sums and products of floats are carried in f64, so that a long
/// line loses nothing to rounding.
class Running {
public:
  explicit Running(KernelBuilder& k) : k_(k), op_(mlir::cast<ir::CumulateOp>(k.kernel.anchor)) {}

  mlir::Type element() const { return ir::elementOf(k_.kernel.anchor->getResult(0)); }
  mlir::Type carried() {
    const ir::Combiner combiner = op_.getCombiner();
    const bool rounds = combiner == ir::Combiner::sum || combiner == ir::Combiner::product;
    return rounds && element().isF32() ? k_.getF64Type() : element();
  }
  Val start() {
    return Num(ir::identityOf(op_.getCombiner(), element())).as(k_, k_.vectorOf(carried()));
  }
  /// The position that a walk over [begin, end) reaches at `step`, which lies in the same range.
  Val positionOf(Val step, Num begin, Num end) {
    return op_.getReverse() ? k_.index(begin) + end - 1 - step : step;
  }
  /// `read` gives an operand at the position `at` of the line.
  Val next(Val total, Val at, llvm::function_ref<Val(mlir::Value)> read) {
    const Val x = widened(read(op_.getX()));
    if (!op_.getDecay())
      return combine(op_.getCombiner(), total, x);
    const Val isFirst = at == (op_.getReverse() ? k_.kernel.space[op_.getAxis()] - 1 : 0);
    const Val decay = widened(read(op_.getDecay()));
    return fma(select(k_.splat(isFirst), start(), decay), total, x);
  }
  Val rounded(Val total) {
    return carried() == element()
               ? total
               : k_.emit<mlir::arith::TruncFOp>(total.typeWith(element()), total);
  }

private:
  Val widened(Val x) {
    return carried() == element() ? x
                                  : k_.emit<mlir::arith::ExtFOp>(x.typeWith(carried()), x, nullptr);
  }

  KernelBuilder& k_;
  ir::CumulateOp op_;
};

int64_t cumulateRows(KernelBuilder& k) {
  Running running(k);
  const Blocks pieces = {k.kernel.space.back(), kPiece};
  const Outer outer(k, lastAxis(k), pieces.size);
  const Pointer piece = scratchOf(k, kPiece, running.element());
  outer.forEach(k, k.task(), [&](const Vals& row) {
    Val start;
    k.withLanes(1, [&] { start = running.start(); });
    k.fold(0, pieces.count(), 1, {start}, [&](Val number, Vals total) {
      const Val begin = pieces.begin(running.positionOf(number, 0, pieces.count()));
      const Val end = pieces.end(begin);
      k.withLanes(1, [&] {
        total = k.fold(begin, end, 1, total, [&](Val step, const Vals& before) {
          const Val at = running.positionOf(step, begin, end);
          const Val after = running.next(
              before[0], at, [&](mlir::Value x) { return elementAt(k, x, with(row, {at})); });
          k.store(piece + (at - begin), running.rounded(after), 0);
          return Vals{after};
        });
      });
      storePiece(k, row, begin, end, piece);
      return total;
    });
  });
  return outer.blocks.count();
}

int64_t cumulateColumns(KernelBuilder& k) {
  Running running(k);
  const int64_t length = k.kernel.space.end()[-2];
  const Blocks columns = {k.kernel.space.back(), kMostColumns};
  const Outer outer(k, lastAxis(k) - 1, length * columns.size);
  const Vals task = k.unflatten(k.task(), {outer.blocks.count(), columns.count()});
  const Val begin = columns.begin(task[1]);
  const Val end = columns.end(begin);
  const Pointer totals = scratchOf(k, kMostColumns, running.carried());
  outer.forEach(k, task[0], [&](const Vals& plane) {
    k.forRange(0, end - begin, k.lanes, [&](Val i) { k.store(totals + i, running.start()); });
    k.forRange(0, length, 1, [&](Val step) {
      const Vals row = with(plane, {running.positionOf(step, 0, length)});
      storeRow(k, Evaluator(k).at(row), begin, end, [&](Val column, Mask mask) {
        const Pointer total = totals + (column - begin);
        const Val after = running.next(k.load(total), row.back(), [&](mlir::Value x) {
          return vectorAt(k, x, row, column, mask);
        });
        k.store(total, after);
        return running.rounded(after);
      });
    });
  });
  return outer.blocks.count() * columns.count();
}

/// Combines an update into `held`. One whose index is not among those held goes to a spare row,
/// which costs less than a branch that cannot be predicted.
void scatterElement(KernelBuilder& k, const Vals& at, Val first, int64_t count,
                    llvm::function_ref<Pointer(Val)> held) {
  auto op = mlir::cast<ir::ScatterAlongOp>(k.kernel.anchor);
  const Val place = indexAt(k, op.getIndices(), at) - first;
  const Pointer to = held(select(place >= 0, atMost(place, count), count));
  k.store(to, combine(op.getCombiner(), k.load(to, 0), elementAt(k, op.getUpdates(), at)), 0);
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
    forScalars(k, 0, updates, [&](Val update) {
      scatterElement(k, with(row, {update}), begin, pieces.block,
                     [&](Val place) { return piece + place; });
    });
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
               [&](Val row) { loadBase(k, with(plane, {row}), left, right, held(row)); });
    k.forRange(0, updates, 1, [&](Val update) {
      const Vals from = with(plane, {update});
      if (!movesRows(k, op.getIndices(), op.getAxis())) {
        forScalars(k, left, right, [&](Val column) {
          scatterElement(k, with(from, {column}), first, rows.block,
                         [&](Val place) { return block + (place * pitch + (column - left)); });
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
               [&](Val row) { storePiece(k, with(plane, {row}), left, right, held(row)); });
  });
  return outer.blocks.count() * rows.count() * columns.count();
}

} // namespace

int64_t emitGatherAlong(KernelBuilder& k) {
  auto op = mlir::cast<ir::GatherAlongOp>(k.kernel.anchor);
  const int64_t axis = op.getAxis();
  const Blocks pieces = {k.kernel.space.back(), kPiece};
  const Outer outer(k, lastAxis(k), pieces.size);
  const Vals task = k.unflatten(k.task(), {outer.blocks.count(), pieces.count()});
  const Val begin = pieces.begin(task[1]);
  const Val end = pieces.end(begin);
  auto inTable = [&](Vals at) {
    at[axis] =
        atMost(atLeast(indexAt(k, op.getIndices(), at), 0), ir::shapeOf(op.getTable())[axis] - 1);
    return at;
  };
  outer.forEach(k, task[0], [&](const Vals& row) {
    if (movesRows(k, op.getIndices(), axis)) {
      const Vals picked = inTable(row);
      storeRow(k, Evaluator(k).at(row), begin, end, [&](Val column, Mask mask) {
        return vectorAt(k, op.getTable(), picked, column, mask);
      });
      return;
    }
    const Pointer piece = scratchOf(k, kPiece, ir::elementOf(op));
    forScalars(k, begin, end, [&](Val column) {
      k.store(piece + (column - begin), elementAt(k, op.getTable(), inTable(with(row, {column}))),
              0);
    });
    storePiece(k, row, begin, end, piece);
  });
  return outer.blocks.count() * pieces.count();
}

// A task owns a part of the result, and takes the updates of its lines in order: no atomics.
int64_t emitScatterAlong(KernelBuilder& k) {
  auto op = mlir::cast<ir::ScatterAlongOp>(k.kernel.anchor);
  const int64_t axis = op.getAxis();
  const int64_t updates = ir::shapeOf(op.getIndices())[axis];
  return (axis == lastAxis(k) ? scatterInRows : scatterInColumns)(k, updates, ir::elementOf(op));
}

int64_t emitCumulate(KernelBuilder& k) {
  const int64_t axis = mlir::cast<ir::CumulateOp>(k.kernel.anchor).getAxis();
  return axis == lastAxis(k) ? cumulateRows(k) : cumulateColumns(k);
}

} // namespace ingot::codegen::cpu
