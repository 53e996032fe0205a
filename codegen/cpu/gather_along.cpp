// Picks elements along an axis, sums them with weights, or finds the greatest.

#include "codegen/cpu/along.h"
#include "ir/along.h"

#include <mlir/Dialect/Vector/IR/VectorOps.h>

namespace ingot::codegen::cpu {
namespace {

using namespace along;

/// The rows of up to this many taps are found once, ahead of the loop over their columns.
constexpr int64_t kMostHoistedTaps = 8;

class Gatherer {
public:
  explicit Gatherer(KernelBuilder& k) : k_(k), op_(k.kernel.anchor) {}

  /// Columns [begin, end) of a row of the result.
  void run(const Vals& row, Val begin, Val end) {
    if (movesRows(k_, op_.indices, op_.axis))
      gatherRows(row, begin, end);
    else if (op_.weights || op_.findsGreatest)
      combineElements(row, begin, end);
    else if (op_.axis == lastAxis(k_) && k_.kernel.space.back() >= k_.lanes)
      gatherWithinRow(row, begin, end);
    else
      gatherElements(row, begin, end);
  }

private:
  using Reader = llvm::function_ref<Val(mlir::Value operand, const Vals& at)>;

  Pointer allocatePiece() { return scratchOf(k_, kPiece, k_.kernel.anchorResult.getType()); }
  Val clamped(Val index) { return atMost(atLeast(index, 0), ir::shapeOf(op_.table)[op_.axis] - 1); }
  Vals moved(Vals at, Val position) const {
    at[op_.axis] = position;
    return at;
  }
  Vals tapOf(const Vals& at, Num tap) { return moved(at, at[op_.axis] * op_.taps + tap); }
  Vals inTable(const Vals& tap) { return moved(tap, clamped(indexAt(k_, op_.indices, tap))); }

  /// The result so far, and for a maximum its element. `before` is empty at the first tap.
  Vals addTap(const Vals& before, const Vals& tap, const Vals& source, Reader read) {
    const Val x = read(op_.table, source);
    if (op_.weights) {
      const Val weight = read(op_.weights, tap);
      const Val term = select(weight != 0, x * weight, 0);
      return {before.empty() ? term + 0 : before[0] + term};
    }
    if (!op_.findsGreatest)
      return {x};
    const Val position = k_.splat(resize(source[op_.axis], k_.getI32Type()));
    if (before.empty())
      return {position, x};
    const Val isNotAbove = x <= before[1];
    const Val loses = isNotAbove | isNan(before[1]);
    return {select(loses, before[0], position), select(loses, before[1], x)};
  }

  Val overTaps(const Vals& at, Reader read) {
    auto add = [&](Num number, const Vals& before) {
      const Vals tap = tapOf(at, number);
      return addTap(before, tap, inTable(tap), read);
    };
    return k_.fold(1, op_.taps, 1, add(0, {}), add)[0];
  }

  void gatherRows(const Vals& row, Val begin, Val end) {
    llvm::SmallVector<Vals> sources;
    for (int64_t tap = 0; tap < op_.taps && op_.taps <= kMostHoistedTaps; ++tap)
      sources.push_back(inTable(tapOf(row, tap)));
    storeRow(k_, Evaluator(k_).at(row), begin, end, [&](Val column, Mask mask) {
      auto read = [&](mlir::Value x, const Vals& at) { return vectorAt(k_, x, at, column, mask); };
      Vals result;
      for (auto [tap, source] : llvm::enumerate(sources))
        result = addTap(result, tapOf(row, tap), source, read);
      return sources.empty() ? overTaps(row, read) : result[0];
    });
  }

  void combineElements(const Vals& row, Val begin, Val end) {
    const Pointer piece = allocatePiece();
    auto read = [&](mlir::Value x, const Vals& at) { return elementAt(k_, x, at); };
    k_.withLanes(1, [&] {
      k_.forRange(begin, end, 1, [&](Val column) {
        k_.store(piece + (column - begin), overTaps(with(row, column), read), 0);
      });
    });
    storePiece(k_, row, begin, end, piece);
  }

  void gatherElements(const Vals& row, Val begin, Val end) {
    const Pointer piece = allocatePiece();
    const int64_t width = k_.kernel.space.back();
    k_.forVectors(begin, end, width, [&](Val column, Mask mask) {
      const Val indices = clamped(vectorAt(k_, op_.indices, row, column, mask));
      forEachLane(k_, indices, mask ? width % k_.lanes : k_.lanes, [&](int64_t lane, Val index) {
        const Val x = elementAt(k_, op_.table, moved(with(row, column + lane), index));
        k_.store(piece + (column + lane - begin), x, 0);
      });
    });
    storePiece(k_, row, begin, end, piece);
  }

  /// Indices that count down, as in a flip, take one load for a vector.
  void gatherWithinRow(const Vals& row, Val begin, Val end) {
    auto indexOf = [&](Val column) { return inTable(with(row, column)).back(); };
    // The index at a column is this less the column.
    const Val pivot = indexOf(begin) + begin;
    auto differences = [&](Val column, const Vals& before) {
      const Val start = atMost(column, end - k_.lanes);
      const Val expected = k_.ramp(pivot - start, -1, k_.getI32Type());
      return Vals{before[0] | (vectorAt(k_, op_.indices, row, start, {}) ^ expected)};
    };
    auto countsDown = [&] {
      const Val none = Num(0).as(k_, k_.vectorOf(k_.getI32Type()));
      const Val any = k_.fold(begin, end, k_.lanes, {none}, differences)[0];
      return Vals{k_.emit<mlir::vector::ReductionOp>(mlir::vector::CombiningKind::OR, any) == 0};
    };
    const Val mayCountDown = indexOf(end - 1) == pivot - (end - 1);
    const Val isFlip = k_.choose(mayCountDown, countsDown, [&] { return Vals{mayCountDown}; })[0];
    auto reversed = [&](Val x) {
      return k_.shuffle(x, x, [&](int64_t lane) { return k_.lanes - 1 - lane; });
    };
    auto flip = [&] {
      storeRow(k_, Evaluator(k_).at(row), begin, end, [&](Val column, Mask mask) {
        const Val least = pivot - column - (k_.lanes - 1);
        return reversed(vectorAt(k_, op_.table, row, least, mask ? reversed(mask) : mask));
      });
    };
    k_.when(isFlip, flip, [&] { gatherElements(row, begin, end); });
  }

  KernelBuilder& k_;
  ir::Lookup op_;
};

} // namespace

int64_t emitGatherAlong(KernelBuilder& k) {
  const Blocks pieces = {k.kernel.space.back(), kPiece};
  const Outer outer(k, lastAxis(k), pieces.size);
  const Vals task = k.unflatten(k.task(), {outer.blocks.count(), pieces.count()});
  const Val begin = pieces.begin(task[1]);
  outer.forEach(k, task[0],
                [&](const Vals& row) { Gatherer(k).run(row, begin, pieces.end(begin)); });
  return outer.blocks.count() * pieces.count();
}

} // namespace ingot::codegen::cpu
