// Kernels that follow indices: gather and scatter-add, each with whatever is fused behind it.

#include "codegen/cpu/block.h"
#include "codegen/cpu/emitters.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace ingot::codegen::cpu {
namespace {

/// The sums that one task of a scatter holds. Every task reads all indices, so tasks are large.
constexpr int64_t kScatterElements = 65536;
/// The indices that such a task looks through before it adds the updates that it has found.
constexpr int64_t kIndicesAtOnce = 1024;

Val indexAt(KernelBuilder& k, mlir::Value indices, Val position) {
  return resize(k.firstLane(Evaluator(k).at(0, position)[k.kernel.input(indices)]), k.getI64Type());
}

bool isNarrow(const KernelBuilder& k) { return k.kernel.space[1] < k.lanes; }

/// The rows that share vectors; 1 unless they are narrow.
int64_t rowsInBlock(const KernelBuilder& k) {
  const Extents folded = foldIntoLanes(k.kernel.space, k.lanes, mostVectorsOf(k.kernel));
  return !folded.empty() && folded.front().axis == 0 ? folded.front().count : 1;
}

int64_t inWholeBlocks(const KernelBuilder& k, int64_t rows) {
  return llvm::alignTo(rows, rowsInBlock(k));
}

/// Runs `body` for the blocks of a task's narrow rows.
void forNarrowRows(KernelBuilder& k, const Evaluator& shared, Val begin, Val end,
                   llvm::function_ref<void(Val row, const Block&, BlockEvaluator)> body) {
  forParts(k, {k.kernel.space[0], rowsInBlock(k)}, begin, end, [&](Val row, int64_t count) {
    const Block block = {.inner = {{0, count}, {1, k.kernel.space[1]}}};
    body(row, block, BlockEvaluator(k, shared.at({row, k.index(0)}), block));
  });
}

/// Runs `body`, in order, for the positions whose index lies in [begin, end). It lists them first,
/// since a branch on each index would be mispredicted all the time.
void forIndicesIn(KernelBuilder& k, mlir::Value indices, Val begin, Val end,
                  llvm::function_ref<void(Val position)> body) {
  const mlir::Type i32 = k.getI32Type();
  const Pointer list = {k.scratch(kIndicesAtOnce + k.lanes).address, i32};
  const Blocks chunks = {ir::countOf(indices), kIndicesAtOnce};
  const Val least = k.splat(resize(begin, i32));
  const Val greatest = k.splat(resize(end - 1, i32));
  auto intrinsic = [&](const char* name, mlir::ValueRange operands) {
    auto call = mlir::LLVM::CallIntrinsicOp::create(k, operands.front().getType(),
                                                    k.getStringAttr(name), operands);
    return Val(k, call.getResult(0));
  };
  k.forRange(0, chunks.size, chunks.block, [&](Val first) {
    auto append = [&](Val position, const Vals& listed) {
      const Mask mask = chunks.size % k.lanes == 0 ? Mask() : k.firstLanes(-position + chunks.size);
      const Val rows = Evaluator(k).along(0, position, mask)[k.kernel.input(indices)];
      Val isOwn = rows >= least;
      isOwn = isOwn & (rows <= greatest);
      isOwn = mask ? isOwn & mask : isOwn;
      const Val offsets = k.ramp(position - first, 1, i32);
      const Val any = {k, mlir::LLVM::UndefOp::create(k, offsets.type())};
      k.store(list + listed[0],
              intrinsic("llvm.experimental.vector.compress", {offsets, isOwn, any}));
      const Val bits = {k, mlir::LLVM::BitcastOp::create(k, k.getIntegerType(k.lanes), isOwn)};
      const Val wide = k.emit<mlir::arith::ExtUIOp>(k.getI64Type(), bits);
      return Vals{listed[0] + intrinsic("llvm.ctpop", {wide})};
    };
    const Val count = k.fold(first, chunks.end(first), k.lanes, {k.index(0)}, append).front();
    k.forRange(0, count, 1, [&](Val i) {
      body(first + resize(k.firstLane(k.load(list + i, 0)), k.getI64Type()));
    });
  });
}

} // namespace

int64_t emitGather(KernelBuilder& k) {
  auto gather = mlir::cast<ir::GatherOp>(k.kernel.anchor);
  const mlir::Value table = k.kernel.input(gather.getTable());
  const int64_t width = k.kernel.space[1];
  const Blocks rows = {k.kernel.space[0],
                       inWholeBlocks(k, std::max<int64_t>(kTaskElements / width, 1))};
  Evaluator shared(k);
  shared.hoistStores();
  auto source = [&](Val row) {
    const Val wanted = indexAt(k, gather.getIndices(), row);
    return Evaluator(k).at(0, atMost(atLeast(wanted, 0), ir::shapeOf(gather.getTable())[0] - 1));
  };
  const Val begin = rows.begin(k.task());
  if (!isNarrow(k)) {
    k.forRange(begin, rows.end(begin), 1, [&](Val row) {
      const Evaluator line = source(row);
      storeRow(k, shared.at(0, row), k.index(0), k.index(width),
               [&](Val column, Mask mask) { return line.along(1, column, mask)[table]; });
    });
    return rows.count();
  }
  const ir::Layout dense = ir::Layout::dense(k.kernel.space);
  forNarrowRows(k, shared, begin, rows.end(begin), [&](Val row, const Block& block, auto points) {
    const Block apart = {{block.inner.front()}, {block.inner.back()}};
    Vals lines;
    for (int64_t i = 0; i < apart.outer.front().count; ++i)
      lines.append(BlockEvaluator(k, source(row + i).at(1, k.index(0)), {{}, apart.inner})[table]);
    points.give(k.kernel.anchorResult,
                rearrange(k, lines, apart.offsets(dense, k.lanes), block.offsets(dense, k.lanes)));
    points.store(k.kernel.stores);
  });
  return rows.count();
}

// A task owns rows of the result and adds the updates that name them, in order: no atomics.
int64_t emitScatter(KernelBuilder& k) {
  auto scatter = mlir::cast<ir::ScatterAddOp>(k.kernel.anchor);
  const int64_t height = k.kernel.space[0];
  const int64_t width = k.kernel.space[1];
  const int64_t lanes = std::min(width, k.lanes);
  const int64_t pitch = llvm::alignTo(width, lanes);
  // Reading the indices takes as long as adding narrow rows does.
  const int64_t evenShare = llvm::divideCeil(height, (isNarrow(k) ? 1 : 4) * k.target.cores);
  const int64_t share = std::clamp<int64_t>(kScatterElements / pitch, 1, evenShare);
  const Blocks rows = {height, inWholeBlocks(k, share)};
  const Val begin = rows.begin(k.task());
  const Val end = rows.end(begin);
  const Pointer sums = k.scratch(rows.block * pitch + k.lanes);
  auto sumAt = [&](Val row, Num column) { return sums + ((row - begin) * pitch + column); };
  auto forColumns = [&](mlir::Value operand, Val row, llvm::function_ref<void(Val, Val)> body) {
    k.withLanes(lanes, [&] {
      k.forVectors(k.index(0), k.index(width), width, [&](Val column, Mask mask) {
        body(column, Evaluator(k).at(0, row).along(1, column, mask)[k.kernel.input(operand)]);
      });
    });
  };

  if (isNarrow(k))
    forNarrowRows(k, Evaluator(k), begin, end, [&](Val row, const Block&, BlockEvaluator points) {
      for (auto [i, base] : llvm::enumerate(points[k.kernel.input(scatter.getBase())]))
        k.store(sumAt(row, i * k.lanes), base);
    });
  else
    k.forRange(begin, end, 1, [&](Val row) {
      forColumns(scatter.getBase(), row,
                 [&](Val column, Val base) { k.store(sumAt(row, column), base); });
    });
  forIndicesIn(k, scatter.getIndices(), begin, end, [&](Val update) {
    const Val row = indexAt(k, scatter.getIndices(), update);
    forColumns(scatter.getUpdates(), update, [&](Val column, Val term) {
      const Pointer sum = sumAt(row, column);
      k.store(sum, k.load(sum) + term);
    });
  });
  Evaluator shared(k);
  shared.hoistStores();
  if (isNarrow(k))
    forNarrowRows(k, shared, begin, end, [&](Val row, const Block& block, BlockEvaluator points) {
      Vals totals;
      for (int64_t i = 0; i < block.vectors(k.lanes); ++i)
        totals.push_back(k.load(sumAt(row, i * k.lanes)));
      points.give(k.kernel.anchorResult, totals);
      points.store(k.kernel.stores);
    });
  else
    k.forRange(begin, end, 1, [&](Val row) {
      storeRow(k, shared.at(0, row), k.index(0), k.index(width),
               [&](Val column, Mask) { return k.load(sumAt(row, column)); });
    });
  return rows.count();
}

} // namespace ingot::codegen::cpu
