// Matmul, with whatever is fused behind it. One task:
//
//   for each block of depth:
//     pack the right operand's block into panels, one register tile wide     (stays in L2)
//     for each band of rows:
//       pack the left operand's band, unless tiles can read it where it lies (stays in L1)
//       multiply, tile by tile, prefetching what is packed or stored next
//       after the last block, run the fused ops on the band's sums and store them
//
// Packing reads any layout, and widens 16-bit operands or pairs them, so one tile serves all cases.

#include "codegen/cpu/direct_product.h"
#include "codegen/cpu/emitters.h"
#include "codegen/cpu/matmul_left.h"

namespace ingot::codegen::cpu {
namespace {

constexpr int64_t kLongRowWords = 512;
/// Cache lines for each step of a register tile: about what memory delivers to a core in that time.
constexpr int64_t kMostPrefetches = 2;

MatmulShape shapeOf(ir::MatmulOp op, const LeftOperand& left) {
  const llvm::ArrayRef<int64_t> result = ir::shapeOf(op);
  return {.batch = ir::product(result.drop_back(2)),
          .rows = result.end()[-2],
          .columns = result.back(),
          .depth = llvm::divideCeilSigned(ir::shapeOf(op.getLhs()).back(), left.termsPerWord()),
          .termsPerWord = left.termsPerWord(),
          .leftTransposed = left.isTransposed(),
          .leftPitch = left.pitch()};
}

/// Where a task works.
struct Task {
  /// Has the batch axes bound to the task's matrix.
  Evaluator batch;
  Val firstRow;
  Val firstColumn;
};

class MatmulEmitter {
public:
  MatmulEmitter(KernelBuilder& k, ir::MatmulOp op)
      : k_(k), left_(k, k.kernel.input(op.getLhs())), right_(k.kernel.input(op.getRhs())),
        shape_(shapeOf(op, left_)), tiling_(MatmulTiling::choose(shape_, k.target)),
        terms_{ir::shapeOf(op.getLhs()).back(), tiling_.depth.block * shape_.termsPerWord},
        down_(ir::rankOf(op) - 2), across_(down_ + 1), panel_(tiling_.tile.vectors * k.lanes),
        tasks_(llvm::ArrayRef(k.kernel.space).drop_back(2)), upcoming_(k) {
    tasks_.append({tiling_.rows.count(), tiling_.columns.count()});
  }

  int64_t run() {
    const Task task = taskAt(k_.task());
    Evaluator epilogue = task.batch;
    epilogue.hoistStores();

    const bool sumsWait = tiling_.depth.count() > 1;
    const int64_t width = tiling_.columns.block;
    const Matrix sums = {k_.scratch((sumsWait ? tiling_.rows.block : tiling_.band) * width), width};
    packedRight_ = k_.scratch(tiling_.depth.block * width);
    left_.prepare(tiling_);

    k_.forRange(0, terms_.size, terms_.block, [&](Val start) {
      const Range depth = {down_, terms_.size,        start, terms_.end(start),
                           false, shape_.termsPerWord};
      packRight(task, depth);
      k_.forRange(task.firstRow, tiling_.rows.end(task.firstRow), tiling_.band, [&](Val first) {
        const Val end = Blocks{shape_.rows, tiling_.band}.end(first);
        const Range band = {down_, shape_.rows, first, end};
        const Matrix bandSums = sumsWait ? sums.from(first - task.firstRow, 0) : sums;
        expectWhatFollows(task, band, depth);
        multiplyBand(task, bandSums, band, depth);
        k_.when(depth.end == terms_.size, [&] { storeBand(task, epilogue, bandSums, band); });
      });
    });
    return ir::product(tasks_);
  }

private:
  Task taskAt(Val number) const {
    const Vals place = k_.unflatten(number, tasks_);
    const Val row = tiling_.rows.begin(place[down_]);
    return {Evaluator(k_).at(llvm::ArrayRef(place).drop_back(2)), row,
            tiling_.columns.begin(place[across_])};
  }

  /// The last panel is filled up, so that no tile computes with whatever the scratch memory held.
  void packRight(const Task& task, const Range& depth) {
    const Blocks padded = {static_cast<int64_t>(llvm::alignTo(shape_.columns, panel_)),
                           tiling_.columns.block};
    const Range columns = {across_, shape_.columns, task.firstColumn, padded.end(task.firstColumn),
                           padded.size > shape_.columns};
    pack(k_, task.batch, right_, depth, columns, [&](Val word, Val column, Val vector) {
      const Val within = word * panel_ + column % panel_;
      k_.store(panelAt(column / panel_ * panel_).start + within, vector);
    });
  }

  Matrix panelAt(Val column) const { return {packedRight_ + column * tiling_.depth.block, panel_}; }

  /// Prefetches one band's share of the right operand's next block. That is this task's next block,
  /// or else the first of the next task, which this thread is likely to run.
  void expectNextRight(const Task& task, const Range& band, const Range& depth) {
    const Val isLast = depth.end == terms_.size;
    const Task next = taskAt(select(isLast, k_.task() + 1, k_.task()));
    Vals corner = {select(isLast, k_.index(0), depth.end), next.firstColumn};
    std::array sizes = {terms_.block, tiling_.columns.block};
    // A share is whole runs of memory.
    const size_t rows = runsAlong(k_.kernel, right_, down_, across_) ? 1 : 0;
    const int64_t bands = tiling_.rows.block / tiling_.band;
    const Val number = (band.begin - task.firstRow) / tiling_.band;
    const int64_t whole = sizes[rows];
    sizes[rows] = llvm::divideCeilSigned(whole, bands);
    const Val offset = number * sizes[rows];
    corner[rows] = corner[rows] + offset;
    k_.when(offset < whole, [&] {
      const Evaluator place = next.batch.at(down_, corner[0]).at(across_, corner[1]);
      upcoming_.pushLoads({place, {down_, across_}, sizes}, right_);
    });
  }

  /// Prefetches the right operand's next block, the left operand's next band, and what the epilogue
  /// loads and stores.
  void expectWhatFollows(const Task& task, const Range& band, const Range& depth) {
    upcoming_.clear();
    expectNextRight(task, band, depth);
    // The hardware prefetcher already follows long rows that are read in place.
    if (!tiling_.leftInPlace || tiling_.depth.block < kLongRowWords)
      left_.expect(upcoming_, task.batch, band.begin + tiling_.band, depth.begin);
    k_.when(depth.end == terms_.size, [&] {
      const Evaluator place = task.batch.at(down_, band.begin).at(across_, task.firstColumn);
      upcoming_.pushStores({place, {down_, across_}, {tiling_.band, tiling_.columns.block}});
    });
  }

  /// The register tile, with enough prefetches in each step to empty a band's queue, as far as
  /// memory can deliver them.
  Tile pacedTile() const {
    const int64_t tiles = tiling_.band / tiling_.tile.rows * (tiling_.columns.block / panel_);
    const int64_t steps = tiles * tiling_.depth.block / kStepWords;
    Tile tile = tiling_.tile;
    tile.prefetches = std::clamp<int64_t>(llvm::divideCeilSigned(upcoming_.mostLines(), steps), 1,
                                          kMostPrefetches);
    return tile;
  }

  void multiplyBand(const Task& task, const Matrix& sums, const Range& band, const Range& depth) {
    const Matrix left = left_.band(task.batch, band.begin, depth.begin, depth.end);
    const int64_t strip = tiling_.tile.rows;
    const Val rows = strip == tiling_.band ? k_.index(1) : band.end - band.begin;
    const Val columns = tiling_.columns.length(task.firstColumn);
    const Val terms = depth.end - depth.begin;
    const Val accumulates = depth.begin != 0;
    k_.forRange(0, columns, panel_, [&](Val column) {
      k_.forRange(0, rows, strip, [&](Val row) {
        const Matrix target = sums.from(row, column);
        const Matrix factors = left.from(row, 0);
        multiplyTile(k_, pacedTile(), target, factors, panelAt(column), terms, accumulates,
                     upcoming_);
      });
    });
  }

  void storeBand(const Task& task, const Evaluator& epilogue, const Matrix& sums,
                 const Range& band) {
    const Val endColumn = tiling_.columns.end(task.firstColumn);
    const Val first = left_.firstRowOf(band.begin);
    k_.forRange(band.begin, band.end, 1, [&](Val row) {
      const Matrix line = sums.from(row - first, -task.firstColumn);
      storeRow(k_, epilogue.at(down_, row), task.firstColumn, endColumn,
               [&](Val column, Mask) { return k_.load(line.at(0, column)); });
    });
  }

  KernelBuilder& k_;
  LeftOperand left_;
  mlir::Value right_;
  MatmulShape shape_;
  MatmulTiling tiling_;
  /// The blocks of the depth, in terms.
  Blocks terms_;
  /// The last two axes, of the result and of the right operand.
  int64_t down_, across_;
  /// A register tile's width.
  int64_t panel_;
  /// The batch, then the blocks of rows and of columns.
  ir::Dims tasks_;
  PrefetchStack upcoming_;
  Pointer packedRight_;
};

} // namespace

int64_t emitMatmul(KernelBuilder& k) {
  if (const std::optional<int64_t> tasks = emitDirectProduct(k))
    return *tasks;
  if (const std::optional<int64_t> tasks = emitFewRowMatmul(k))
    return *tasks;
  return MatmulEmitter(k, mlir::cast<ir::MatmulOp>(k.kernel.anchor)).run();
}

} // namespace ingot::codegen::cpu
