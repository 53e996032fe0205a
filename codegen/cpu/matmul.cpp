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
//
// In a grouped_matmul a task's rows are a piece of one group, and in a grouped_outer its depth is
// the rows of one group. It finds them as it runs.

#include "codegen/cpu/direct_product.h"
#include "codegen/cpu/emitters.h"
#include "codegen/cpu/matmul_left.h"
#include "codegen/cpu/row_groups.h"

namespace ingot::codegen::cpu {
namespace {

constexpr int64_t kLongRowWords = 512;
/// Cache lines for each step of a register tile: about what memory delivers to a core in that time.
constexpr int64_t kMostPrefetches = 2;

/// The sizes to choose a tiling for. A ragged side gets that of a group with a high load.
MatmulShape shapeOf(const Kernel& kernel, const LeftOperand& left,
                    const std::optional<RowGroups>& groups) {
  const llvm::ArrayRef<int64_t> result = kernel.space;
  MatmulShape shape = {.batch = ir::product(result.drop_back(2)),
                       .rows = result.end()[-2],
                       .columns = result.back(),
                       .depth = ir::shapeOf(kernel.anchor->getOperand(0)).back(),
                       .termsPerWord = left.termsPerWord(),
                       .leftTransposed = left.isTransposed(),
                       .leftPitch = left.pitch()};
  if (groups && (*groups)->isOuter) {
    shape.ragged = Ragged::depth;
    shape.depth = std::min((*groups)->evenShare() * 3 / 2, shape.depth);
  } else if (groups) {
    shape.ragged = Ragged::rows;
    shape.rows = std::min((*groups)->evenShare() * 2, shape.rows);
    shape.batch = llvm::divideCeilSigned((*groups)->filled, shape.rows);
  }
  shape.depth = llvm::divideCeilSigned(shape.depth, shape.termsPerWord);
  return shape;
}

/// Where a task works.
struct Task {
  /// These have the batch axes bound to the task's matrix: of the result and the left operand, and
  /// of the right operand.
  Evaluator batch, right;
  Val firstRow, endRow;
  Val firstColumn;
  Val firstTerm, endTerm;
};

class MatmulEmitter {
public:
  explicit MatmulEmitter(KernelBuilder& k)
      : k_(k), groups_(RowGroups::of(k)), left_(k, k.kernel.input(k.kernel.anchor->getOperand(0))),
        right_(k.kernel.input(k.kernel.anchor->getOperand(1))),
        shape_(shapeOf(k.kernel, left_, groups_)), tiling_(MatmulTiling::choose(shape_, k.target)),
        terms_{ir::shapeOf(k.kernel.anchor->getOperand(0)).back(),
               tiling_.depth.block * shape_.termsPerWord},
        down_(std::ssize(k.kernel.space) - 2), rightDown_(groups_ ? 1 : down_),
        panel_(tiling_.tile.vectors * k.lanes), tasks_(llvm::ArrayRef(k.kernel.space).drop_back(2)),
        upcoming_(k) {
    tiling_.rows.size = k.kernel.space[down_];
    tasks_.append({hasRaggedRows() ? groups_->piecesOf(tiling_.rows.block) : tiling_.rows.count(),
                   tiling_.columns.count()});
  }

  int64_t run() {
    const Task task = taskAt(k_.task());
    if (hasRaggedRows())
      k_.when(task.firstRow < task.endRow, [&] { multiply(task); });
    else
      multiply(task);
    return ir::product(tasks_);
  }

private:
  bool hasRaggedRows() const { return tiling_.ragged == Ragged::rows; }
  bool hasRaggedDepth() const { return tiling_.ragged == Ragged::depth; }

  Task taskAt(Val number) const {
    const Vals place = k_.unflatten(number, tasks_);
    const Evaluator batch = Evaluator(k_).at(llvm::ArrayRef(place).drop_back(2));
    const Val column = tiling_.columns.begin(place.back());
    const Val depth = k_.index(terms_.size);
    if (hasRaggedRows()) {
      const auto [group, first, end] =
          groups_->piece(place[down_], tiling_.rows.block, tiling_.band);
      // A task without rows has the next one's matrix, which the task before it then prefetches.
      const Evaluator matrix = groups_->matrixOf(groups_->groupOf(first));
      return {batch,
              matrix,
              first,
              end,
              column,
              k_.index(0),
              select(group < (*groups_)->count, depth, 0)};
    }
    const Val row = tiling_.rows.begin(place[down_]);
    return {batch,
            batch,
            row,
            tiling_.rows.end(row),
            column,
            groups_ ? groups_->begin(place[0]) : k_.index(0),
            groups_ ? groups_->end(place[0]) : depth};
  }

  void multiply(const Task& task) {
    Evaluator epilogue = task.batch;
    epilogue.hoistStores();

    const bool sumsMayWait = terms_.count() > 1;
    const int64_t width = tiling_.columns.block;
    const Matrix sums = {k_.scratch((sumsMayWait ? tiling_.rows.block : tiling_.band) * width),
                         width};
    packedRight_ = k_.scratch(tiling_.depth.block * width);
    left_.prepare(tiling_);

    // A task without terms still makes its zeros.
    const Val stop = groups_ ? atLeast(task.endTerm, task.firstTerm + 1) : task.endTerm;
    k_.forRange(task.firstTerm, stop, terms_.block, [&](Val start) {
      const Range depth = {.axis = rightDown_,
                           .size = terms_.size,
                           .begin = start,
                           .end = groups_ ? atMost(start + terms_.block, task.endTerm)
                                          : terms_.end(start),
                           .perWord = shape_.termsPerWord,
                           .isRagged = hasRaggedDepth()};
      packRight(task, depth);
      k_.forRange(task.firstRow, task.endRow, tiling_.band, [&](Val first) {
        const Val end = hasRaggedRows() ? atMost(first + tiling_.band, task.endRow)
                                        : Blocks{tiling_.rows.size, tiling_.band}.end(first);
        const Range band = {down_, tiling_.rows.size, first, end};
        Val place = first - task.firstRow;
        if (hasRaggedDepth())
          place = select(task.endTerm - task.firstTerm > terms_.block, place, 0);
        const Matrix bandSums = sumsMayWait ? sums.from(place, 0) : sums;
        expectWhatFollows(task, band, depth);
        multiplyBand(task, bandSums, band, depth);
        k_.when(depth.end == task.endTerm, [&] { storeBand(task, epilogue, bandSums, band); });
      });
    });
  }

  /// The last panel is filled up, so that no tile computes with whatever the scratch memory held.
  void packRight(const Task& task, const Range& depth) {
    const Blocks padded = {static_cast<int64_t>(llvm::alignTo(shape_.columns, panel_)),
                           tiling_.columns.block};
    const Range columns = {rightDown_ + 1, shape_.columns, task.firstColumn,
                           padded.end(task.firstColumn), padded.size > shape_.columns};
    pack(k_, task.right, right_, depth, columns, [&](Val word, Val column, Val vector) {
      const Val within = word * panel_ + column % panel_;
      k_.store(panelAt(column / panel_ * panel_).start + within, vector);
    });
  }

  Matrix panelAt(Val column) const { return {packedRight_ + column * tiling_.depth.block, panel_}; }

  /// Prefetches one band's share of the right operand's next block. That is this task's next block,
  /// or else the first of the next task, which this thread is likely to run.
  void expectNextRight(const Task& task, const Range& band, const Range& depth) {
    const Val isLast = depth.end == task.endTerm;
    const Task next = taskAt(select(isLast, k_.task() + 1, k_.task()));
    Vals corner = {select(isLast, next.firstTerm, depth.end), next.firstColumn};
    std::array sizes = {terms_.block, tiling_.columns.block};
    // A share is whole runs of memory.
    const size_t rows = runsAlong(k_.kernel, right_, rightDown_, rightDown_ + 1) ? 1 : 0;
    // Most groups have far fewer rows than a task has room for.
    const int64_t height = hasRaggedRows()
                               ? std::min(tiling_.rows.block, (*groups_)->evenShare()) * 3 / 4
                               : tiling_.rows.block;
    const int64_t bands = std::max<int64_t>(height / tiling_.band, 1);
    const Val number = (band.begin - task.firstRow) / tiling_.band;
    const int64_t whole = sizes[rows];
    sizes[rows] = llvm::divideCeilSigned(whole, bands);
    const Val offset = number * sizes[rows];
    corner[rows] = corner[rows] + offset;
    k_.when(offset < whole, [&] {
      const Evaluator place = next.right.at(rightDown_, corner[0]).at(rightDown_ + 1, corner[1]);
      upcoming_.pushLoads({place, {rightDown_, rightDown_ + 1}, sizes}, right_);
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
    k_.when(depth.end == task.endTerm, [&] {
      const Evaluator place = task.batch.at(down_, band.begin).at(down_ + 1, task.firstColumn);
      upcoming_.pushStores({place, {down_, down_ + 1}, {tiling_.band, tiling_.columns.block}});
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
    const Val accumulates = depth.begin != task.firstTerm;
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
  std::optional<RowGroups> groups_;
  LeftOperand left_;
  mlir::Value right_;
  MatmulShape shape_;
  MatmulTiling tiling_;
  /// The blocks of the depth, in terms.
  Blocks terms_;
  /// The last axis but one, of the result and of the right operand.
  int64_t down_, rightDown_;
  /// A register tile's width.
  int64_t panel_;
  /// The batch, then the blocks of rows and of columns.
  ir::Dims tasks_;
  PrefetchStack upcoming_;
  Pointer packedRight_;
};

} // namespace

int64_t emitMatmul(KernelBuilder& k) {
  if (k.kernel.kind == ir::FusionKind::matmul)
    if (const std::optional<int64_t> tasks = emitDirectProduct(k))
      return *tasks;
  if (const std::optional<int64_t> tasks = emitFewRowMatmul(k))
    return *tasks;
  return MatmulEmitter(k).run();
}

} // namespace ingot::codegen::cpu
