#include "codegen/cpu/packing.h"

namespace ingot::codegen::cpu {
namespace {

void packStraight(KernelBuilder& k, const Evaluator& outer, mlir::Value value, const Range& rows,
                  const Range& columns, Put put) {
  k.forRange(rows.begin, rows.end, 1, [&](Val row) {
    Evaluator line = outer.at(rows.axis, rows.mayPassEnd ? atMost(row, rows.size - 1) : row);
    line.hoist(value);
    k.forRange(columns.begin, columns.end, k.lanes, [&](Val column) {
      k.withMask(column, columns.size, columns.mayPassEnd, [&](Mask mask) {
        const Val vector = line.along(columns.axis, column, mask).real(value);
        const Val down = row - rows.begin;
        put(down, column - columns.begin, vector);
      });
    });
  });
}

void packTransposed(KernelBuilder& k, const Evaluator& outer, mlir::Value value, const Range& rows,
                    const Range& columns, Put put) {
  const bool overhangs = columns.mayPassEnd || columns.size % k.lanes != 0;
  k.forRange(columns.begin, columns.end, k.lanes, [&](Val column) {
    llvm::SmallVector<Evaluator, 0> lines;
    for (int64_t lane = 0; lane < k.lanes; ++lane)
      lines.push_back(outer.at(columns.axis, overhangs ? atMost(column + lane, columns.size - 1)
                                                       : column + lane));
    k.forRange(rows.begin, rows.end, k.lanes, [&](Val row) {
      k.withMask(row, rows.size, rows.mayPassEnd, [&](Mask mask) {
        Vals square;
        for (const Evaluator& line : lines)
          square.push_back(line.along(rows.axis, row, mask).real(value));
        k.transpose(square);
        const Val down = row - rows.begin;
        const Val across = column - columns.begin;
        for (auto [lane, vector] : llvm::enumerate(square))
          put(down + lane, across, vector);
      });
    });
  });
}

} // namespace

bool runsAlong(const Kernel& kernel, mlir::Value value, int64_t axis, int64_t other) {
  auto gathers = [&](int64_t laneAxis) {
    return llvm::count_if(kernel.leavesBehind(value), [&](mlir::BlockArgument argument) {
      const Leaf& leaf = kernel.leafOf(argument);
      return leaf.kind == Leaf::Kind::load && leaf.at.strides[laneAxis] > 1;
    });
  };
  return gathers(axis) < gathers(other);
}

void pack(KernelBuilder& k, const Evaluator& outer, mlir::Value value, const Range& rows,
          const Range& columns, Put put) {
  Evaluator block = outer;
  block.hoist(value);
  if (runsAlong(k.kernel, value, rows.axis, columns.axis))
    packTransposed(k, block, value, rows, columns, put);
  else
    packStraight(k, block, value, rows, columns, put);
}

} // namespace ingot::codegen::cpu
