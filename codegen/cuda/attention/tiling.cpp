#include "codegen/cuda/attention/tiling.h"

namespace ingot::codegen::cuda {
namespace {

struct TileShape {
  int64_t warps, strips, columns;
};

/// Best first. Two strips use each square that a warp loads twice, which halves its traffic with
/// shared memory; more columns spread the softmax's shuffles and the barrier over more work.
constexpr TileShape kShapes[] = {{4, 2, 64}, {4, 2, 32}, {4, 1, 64}, {4, 1, 32}, {4, 1, 16},
                                 {2, 1, 64}, {2, 1, 32}, {2, 1, 16}, {1, 1, 32}, {1, 1, 16}};

constexpr int64_t kWidestSlice = 128;
/// Two such blocks fit a multiprocessor of an A100, so one can compute while the other waits.
constexpr int64_t kSharedBytesForTwo = 81 * 1024;
constexpr int64_t kCachedTileBytes = 16;
constexpr int64_t kFloatBytes = 4;
constexpr int64_t kStatisticsBytes = 12;
/// The alignment of a warpgroup's tiles.
constexpr int64_t kKibibyte = 1024;
constexpr int64_t kWarpgroupWarps = 4;

/// The 16-bit type of all the heads that the op reads and writes, or f32 if they have none.
mlir::Type commonElement(mlir::Operation* op) {
  const bool forward = mlir::isa<ir::AttentionOp>(op);
  auto heads = llvm::to_vector_of<mlir::Value>(op->getOperands().take_front(forward ? 3 : 4));
  llvm::append_range(heads, op->getResults().take_front(forward ? 1 : 3));
  const mlir::Type first = ir::elementOf(heads.front());
  const bool same = llvm::all_of(heads, [&](mlir::Value x) { return ir::elementOf(x) == first; });
  return same ? first : mlir::Float32Type::get(op->getContext());
}

class Chooser {
public:
  Chooser(const AttentionProblem& problem, AttentionPass pass)
      : problem_(problem), pass_(pass), rowCount_(rowsAreKeys() ? problem.keys : problem.queries),
        columnCount_(rowsAreKeys() ? problem.queries : problem.keys) {
    if (pass != AttentionPass::forward)
      resultSizes_.push_back(problem.size);
    if (pass != AttentionPass::queryGradient)
      resultSizes_.push_back(problem.valueSize);
  }

  /// The best tiling within this much shared memory.
  std::optional<AttentionTiling> within(int64_t sharedBytes, mlir::Type element,
                                        bool staged) const {
    for (const TileShape& shape : kShapes) {
      AttentionTiling tiling = {element, staged, shape.warps, shape.strips, shape.columns};
      tiling.slices = llvm::divideCeilSigned(*llvm::max_element(resultSizes_), kWidestSlice);
      measure(tiling);
      if (tiling.sharedBytes <= sharedBytes && fitsRegisters(tiling) && !isMostlyPadding(tiling))
        return tiling;
    }
    return std::nullopt;
  }

  /// Heads of up to 32 would be mostly padding, as would so few queries or keys.
  bool suitsWarpgroups() const {
    return std::min({problem_.size, problem_.valueSize, rowCount_, columnCount_}) > 32 &&
           std::max(problem_.size, problem_.valueSize) <= kWidestSlice;
  }

  /// One warpgroup's softmax overlaps another's products, so what counts is how many fit a
  /// multiprocessor. Two in a block share its tiles, but wait for each other.
  AttentionTiling forWarpgroups(mlir::Type element, const Target& target) const {
    auto tilingFor = [&](int64_t warpgroups) {
      AttentionTiling tiling = {element, true, warpgroups * kWarpgroupWarps, 1, 64};
      tiling.usesWarpgroups = true;
      measure(tiling);
      const int64_t others = hasOffsets() || problem_.dropout > 0 ? 64 : 32;
      const int64_t registers = std::max<int64_t>(accumulatorsOf(tiling) + others, 128);
      tiling.residentBlocks = std::min((target.sharedBytes + kReservedSharedBytes) /
                                           (tiling.sharedBytes + kReservedSharedBytes),
                                       kRegisters / (registers * tiling.warps * kWarp));
      return tiling;
    };
    const AttentionTiling one = tilingFor(1);
    const AttentionTiling two = tilingFor(2);
    return 2 * two.residentBlocks > one.residentBlocks && !isMostlyPadding(two) ? two : one;
  }

private:
  void measure(AttentionTiling& tiling) const {
    tiling.sharedBytes =
        llvm::alignTo(sharedBytesOf(tiling), tiling.usesWarpgroups ? kKibibyte : 1);
    tiling.blocks = problem_.batch * (rowsAreKeys() ? problem_.groups : problem_.heads) *
                    llvm::divideCeilSigned(rowCount_, tiling.rows()) * tiling.slices;
  }

  bool rowsAreKeys() const { return pass_ == AttentionPass::keyGradient; }
  bool hasOffsets() const { return problem_.bias || problem_.mask; }

  bool isMostlyPadding(const AttentionTiling& tiling) const {
    return tiling.rows() >= 32 * llvm::divideCeilSigned(rowCount_, 16) ||
           tiling.columns >= 32 * llvm::divideCeilSigned(columnCount_, 16);
  }

  bool fitsRegisters(const AttentionTiling& tiling) const {
    // Scalar products hold their operands in f32, and unstaged ones their addresses besides.
    if (!tiling.usesTensorCores() &&
        (tiling.strips > 1 || tiling.columns > (tiling.staged ? 32 : 16)))
      return false;
    return accumulatorsOf(tiling) <= mostAccumulators();
  }

  /// The registers in which a thread keeps its scores and its sums.
  int64_t accumulatorsOf(const AttentionTiling& tiling) const {
    // Behind a soft cap, the backward pass keeps its slopes too.
    const int64_t inBackward = problem_.softcap > 0 ? 3 : 2;
    int64_t columns = tiling.columns * (pass_ == AttentionPass::forward ? 1 : inBackward);
    for (int64_t size : resultSizes_)
      columns += tiling.widthOf(size) / tiling.slices;
    return tiling.strips * 16 * columns / kWarp;
  }

  /// How many of a thread's 255 registers can be accumulators before ptxas spills. The others hold
  /// operands, addresses and, where the rows are queries, the state of each row's softmax.
  int64_t mostAccumulators() const {
    if (!rowsAreKeys())
      return pass_ == AttentionPass::forward && problem_.dropout > 0 ? 112 : 128;
    const bool checksBounds =
        problem_.queries % 64 != 0 || problem_.size % 16 != 0 || problem_.valueSize % 16 != 0;
    if (checksBounds && (hasOffsets() || problem_.dropout > 0))
      return 144;
    return hasOffsets() || checksBounds || problem_.dropout > 0 ? 160 : 192;
  }

  /// The size of the pass's `struct Shared`, or of the result's tile, which later overwrites it.
  int64_t sharedBytesOf(const AttentionTiling& tiling) const {
    const int64_t elementBytes = ir::bytesOf(tiling.element);
    auto tile = [&](int64_t height, int64_t size) {
      return tiling.staged ? height * tiling.widthOf(size) * elementBytes : kCachedTileBytes;
    };
    const int64_t rows = tiling.rows();
    const int64_t columns = tiling.columns;
    int64_t bytes = tile(rows, problem_.size) +
                    2 * (tile(columns, problem_.size) + tile(columns, problem_.valueSize));
    if (pass_ != AttentionPass::forward)
      bytes += tile(rows, problem_.valueSize);
    if (rowsAreKeys())
      bytes += 2 * columns * kStatisticsBytes;
    const int64_t offsets = rowsAreKeys() ? columns * (rows + 4) : rows * (columns + 8);
    bytes += hasOffsets() ? offsets * kFloatBytes : kVectorBytes;

    const int64_t slice = tiling.widthOf(*llvm::max_element(resultSizes_)) / tiling.slices;
    return std::max(bytes, rows * slice * elementBytes);
  }

  const AttentionProblem& problem_;
  AttentionPass pass_;
  int64_t rowCount_, columnCount_;
  /// The head sizes of the sums that a block keeps in registers.
  llvm::SmallVector<int64_t, 2> resultSizes_;
};

} // namespace

AttentionTiling AttentionTiling::choose(const Kernel& kernel, const AttentionProblem& problem,
                                        AttentionPass pass, const Target& target) {
  const Chooser chooser(problem, pass);
  const mlir::Type element = commonElement(kernel.anchor);
  if (target.hasWarpgroups && ir::isHalf(element) && chooser.suitsWarpgroups())
    return chooser.forWarpgroups(element, target);
  const int64_t most = std::min(kPortableSharedBytes, target.sharedBytes);
  for (int64_t sharedBytes : {kSharedBytesForTwo, most})
    if (auto tiling = chooser.within(sharedBytes, element, true))
      return *tiling;
  // The last shape of all fits any problem, since nothing of it grows with a head's size.
  return *chooser.within(most, mlir::Float32Type::get(kernel.anchor->getContext()), false);
}

} // namespace ingot::codegen::cuda
