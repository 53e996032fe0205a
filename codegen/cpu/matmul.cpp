// Matmul, with whatever is fused behind it. One task:
//
//   for each block of depth:
//     pack the right operand's block into panels, one register tile wide     (stays in L2)
//     for each band of rows:
//       pack the left operand's band                                         (stays in L1)
//       multiply, tile by tile, asking for what is packed or stored next
//       after the last block, run the fused ops on the band's sums and store them
//
// Packing reads any layout and widens 16-bit operands, so one tile serves all cases.

#include "codegen/cpu/emitters.h"
#include "codegen/cpu/matmul_tiling.h"
#include "codegen/cpu/packing.h"
#include "codegen/cpu/tile_product.h"

namespace ingot::codegen::cpu {
namespace {

using Prefetches = llvm::SmallVector<Prefetch>;

MatmulShape shapeOf(ir::MatmulOp op) {
  const llvm::ArrayRef<int64_t> result = ir::shapeOf(op);
  return {ir::product(result.drop_back(2)), result.end()[-2], result.back(),
          ir::shapeOf(op.getLhs()).back()};
}

class MatmulEmitter {
public:
  MatmulEmitter(KernelBuilder& k, ir::MatmulOp op)
      : k_(k), shape_(shapeOf(op)), tiling_(MatmulTiling::choose(shape_, k.target)),
        left_(k.kernel.input(op.getLhs())), right_(k.kernel.input(op.getRhs())),
        down_(ir::rankOf(op) - 2), across_(down_ + 1), strip_(tileRows(k.target)),
        panel_(kTileVectors * k.lanes), batch_(k), epilogue_(k) {}

  int64_t run() {
    ir::Dims tasks(llvm::ArrayRef(k_.kernel.space).drop_back(2));
    tasks.append({tiling_.rows.count(), tiling_.columns.count()});
    const Vals task = k_.unflatten(k_.task(), tasks);
    batch_ = epilogue_ = batch_.at(llvm::ArrayRef(task).drop_back(2));
    epilogue_.hoistStores();
    const Range rows = rangeOf(down_, tiling_.rows, tiling_.rows.begin(task[down_]));
    columns_ = rangeOf(across_, tiling_.columns, tiling_.columns.begin(task[across_]));

    const bool sumsWait = tiling_.depth.count() > 1;
    const int64_t width = tiling_.columns.block;
    const Matrix sums = {k_.scratch((sumsWait ? tiling_.rows.block : tiling_.band) * width), width};
    packedRight_ = k_.scratch(tiling_.depth.block * width);
    packedLeft_ = k_.scratch(tiling_.band * leftPitch());

    k_.forRange(0, shape_.depth, tiling_.depth.block, [&](Val start) {
      const Range depth = rangeOf(down_, tiling_.depth, start);
      packRight(depth);
      k_.forRange(rows.begin, rows.end, tiling_.band, [&](Val first) {
        const Range band = rangeOf(down_, {shape_.rows, tiling_.band}, first);
        const Matrix bandSums = sumsWait ? sums.from(first - rows.begin, 0) : sums;
        packLeft(band, depth);
        multiplyBand(bandSums, band, depth);
        k_.when(depth.end == shape_.depth, [&] { storeBand(bandSums, band); });
      });
    });
    return ir::product(tasks);
  }

private:
  static Range rangeOf(int64_t axis, const Blocks& blocks, Val begin) {
    return {axis, blocks.size, begin, blocks.end(begin)};
  }

  /// Whether the left operand lies in memory with its depth, not its rows, adjacent.
  bool leftByRows() const { return !runsAlong(k_.kernel, left_, down_, across_); }
  /// An odd number of cache lines, so that a strip's rows do not compete for one set of L1.
  int64_t leftPitch() const { return llvm::alignTo(tiling_.depth.block, 32) + 16; }

  void packRight(const Range& depth) {
    pack(k_, batch_, right_, depth, columns_, [&](Val term, Val column, Val vector) {
      const Val within = term * panel_ + column % panel_;
      k_.store(panelAt(column / panel_ * panel_).start + within, vector);
    });
  }

  Matrix panelAt(Val column) const { return {packedRight_ + column * tiling_.depth.block, panel_}; }

  /// The band keeps its orientation, so packing it never transposes.
  void packLeft(Range band, Range depth) {
    depth.axis = across_;
    band.mayPassEnd = shape_.rows % tiling_.band != 0;
    band.end = band.begin + tiling_.band;
    const Matrix packed = leftMatrix();
    if (leftByRows())
      pack(k_, batch_, left_, band, depth,
           [&](Val row, Val term, Val vector) { k_.store(packed.at(row, term), vector); });
    else
      pack(k_, batch_, left_, depth, band,
           [&](Val term, Val row, Val vector) { k_.store(packed.at(row, term), vector); });
  }

  Matrix leftMatrix() const {
    return leftByRows() ? Matrix{packedLeft_, leftPitch()} : Matrix{packedLeft_, 1, tiling_.band};
  }

  void multiplyBand(const Matrix& sums, const Range& band, const Range& depth) {
    const Val terms = depth.end - depth.begin;
    const Val accumulates = depth.begin != 0;
    const int64_t whole = shape_.columns / panel_ * panel_;
    auto multiplyPanel = [&](Val column, int64_t vectors) {
      const Val within = column - columns_.begin;
      k_.forRange(0, band.end - band.begin, strip_, [&](Val row) {
        Prefetches prefetches;
        prefetchLeft(prefetches, band, depth, row, within);
        prefetchEpilogue(prefetches, depth, band.begin + row, column);
        const Matrix target = sums.from(row, within);
        const Matrix left = leftMatrix().from(row, 0);
        multiplyTile(k_, {strip_, vectors}, target, left, panelAt(within), terms, accumulates,
                     prefetches);
      });
    };
    if (whole > 0)
      k_.forRange(columns_.begin, atMost(columns_.end, whole), panel_,
                  [&](Val column) { multiplyPanel(column, kTileVectors); });
    if (whole < shape_.columns)
      k_.when(columns_.end == shape_.columns, [&] {
        multiplyPanel(k_.index(whole), llvm::divideCeil(shape_.columns - whole, k_.lanes));
      });
  }

  /// Adds `rows` runs of `elements` of a tensor, from where `corner` stands, if they are
  /// contiguous.
  void addPrefetch(Prefetches& prefetches, const Evaluator& corner, unsigned argument,
                   mlir::Type element, const ir::Layout& at, int64_t rowAxis, int64_t rows,
                   int64_t elements) const {
    const int64_t bytes = ir::bytesOf(element);
    if (at.strides[rowAxis] != 0 && at.strides[rowAxis == down_ ? across_ : down_] == 1)
      prefetches.push_back({corner.addressOf(argument, element, at).address,
                            at.strides[rowAxis] * bytes, rows,
                            llvm::divideCeilSigned(elements * bytes, kCacheLine)});
  }

  /// The tile's share of the left operand's next band.
  void prefetchLeft(Prefetches& prefetches, const Range& band, const Range& depth, Val row,
                    Val column) const {
    const int64_t panels = tiling_.columns.block / panel_;
    const int64_t strips = tiling_.band / strip_;
    const Val next = band.begin + tiling_.band;
    const Val panel = column / panel_;
    for (mlir::BlockArgument value : k_.kernel.leavesBehind(left_)) {
      const Leaf& leaf = k_.kernel.leafOf(value);
      if (leftByRows()) {
        const int64_t terms = llvm::alignTo(llvm::divideCeil(tiling_.depth.block, panels), 16);
        const Evaluator strip = batch_.at(down_, next + row);
        addPrefetch(prefetches, strip.at(across_, depth.begin + panel * terms), leaf.argument,
                    value.getType(), leaf.at, down_, strip_, terms);
      } else {
        const int64_t terms = llvm::divideCeil(tiling_.depth.block, panels * strips);
        const Val first = panel * strips;
        const Val term = depth.begin + (first + row / strip_) * terms;
        addPrefetch(prefetches, batch_.at(down_, next).at(across_, term), leaf.argument,
                    value.getType(), leaf.at, across_, terms, tiling_.band);
      }
    }
  }

  /// What the fused ops will load and store for the tile at a row and a column of the result.
  void prefetchEpilogue(Prefetches& prefetches, const Range& depth, Val row, Val column) const {
    const Kernel& kernel = k_.kernel;
    // Before the last block of depth that would be too early, so those ask for one fixed tile.
    const Val isLast = depth.end == shape_.depth;
    const Evaluator ofRow = batch_.at(down_, select(isLast, row, 0));
    const Evaluator corner = ofRow.at(across_, select(isLast, column, 0));
    llvm::SmallSetVector<mlir::BlockArgument, 4> leaves;
    for (const Store& store : kernel.stores) {
      addPrefetch(prefetches, corner, store.argument, store.element, store.at, down_, strip_,
                  panel_);
      leaves.insert_range(kernel.leavesBehind(store.value));
    }
    for (mlir::BlockArgument value : leaves)
      if (const Leaf& leaf = kernel.leafOf(value); leaf.kind == Leaf::Kind::load)
        addPrefetch(prefetches, corner, leaf.argument, value.getType(), leaf.at, down_, strip_,
                    panel_);
  }

  void storeBand(const Matrix& sums, const Range& band) {
    k_.forRange(band.begin, band.end, 1, [&](Val row) {
      const Matrix line = sums.from(row - band.begin, -columns_.begin);
      storeRow(k_, epilogue_.at(down_, row), columns_.begin, columns_.end,
               [&](Val column, Mask) { return k_.load(line.at(0, column)); });
    });
  }

  KernelBuilder& k_;
  MatmulShape shape_;
  MatmulTiling tiling_;
  mlir::Value left_, right_;
  /// The last two axes, of the result and of each operand.
  int64_t down_, across_;
  /// A register tile's height and width.
  int64_t strip_, panel_;
  /// Both stand at the task's matrix of the batch.
  Evaluator batch_, epilogue_;
  Range columns_ = {};
  Pointer packedLeft_, packedRight_;
};

} // namespace

int64_t emitMatmul(KernelBuilder& k) {
  return MatmulEmitter(k, mlir::cast<ir::MatmulOp>(k.kernel.anchor)).run();
}

} // namespace ingot::codegen::cpu
