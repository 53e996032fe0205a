#include "codegen/cpu/matmul_tiling.h"

#include <numeric>

namespace ingot::codegen::cpu {
namespace {

/// Deep enough to hide loading and storing a tile's sums.
constexpr int64_t kDeepestBlock = 768;
/// A band of one tile's rows stays in L1 while the panels stream by. A transposed one has the rows
/// of several tiles, and leaves room for the panel that they share.
constexpr int64_t kBandBytes = 18 << 10;
constexpr int64_t kTransposedBandBytes = 12 << 10;
/// An operand that is larger is taken to come from memory each time that it is read.
constexpr int64_t kSharedCacheBytes = 8 << 20;
/// Addresses this far apart compete for one set of L1, which has few more ways than this.
constexpr int64_t kSetBytes = 4096;
constexpr int64_t kRowsInOneSet = 6;

// Rough estimates in cycles, for a core that starts two FMAs and two loads in each.
constexpr double kFmaLatency = 4.5;
constexpr double kPairLatency = 6.5;
constexpr double kTileCycles = 40;
constexpr double kTaskCycles = 1000;
/// Cycles for each row of a task's results.
constexpr double kRowCycles = 15;
// Cycles for each word.
constexpr double kLeftInPlaceCycles = 0.05;
constexpr double kPackLeftCycles = 0.55;
constexpr double kPackRightCycles = 0.65;
constexpr double kLeftFromMemoryCycles = 0.25;
/// The part of a task for which other cores wait at the end, since cores never run quite alike.
constexpr double kSkew = 0.2;

/// The size that cuts `size` into at most `pieces` blocks, all but the last equal.
int64_t evenBlock(int64_t size, int64_t pieces, int64_t multiple) {
  return llvm::alignTo(llvm::divideCeil(size, pieces), multiple);
}

/// The tiling with the smallest tasks for a register tile and a number of blocks of the depth.
MatmulTiling smallestTasks(const MatmulShape& shape, Tile tile, int64_t cuts,
                           const Target& target) {
  const bool inPlace = shape.leftPitch && shape.rows >= tile.rows &&
                       (tile.rows <= kRowsInOneSet || *shape.leftPitch * 4 % kSetBytes != 0);
  // Packing a transposed band reads whole vectors, and at least a cache line of them.
  const int64_t band = shape.leftTransposed
                           ? evenBlock(kCacheLine / 4, 1, std::lcm(tile.rows, target.lanes))
                           : tile.rows;
  const int64_t deepest = std::min(
      kDeepestBlock, (shape.leftTransposed ? kTransposedBandBytes : kBandBytes) / 4 / band);
  const int64_t depth =
      evenBlock(shape.depth, llvm::divideCeilSigned(shape.depth * cuts, deepest), target.lanes);
  return {.tile = tile,
          .leftInPlace = inPlace,
          .band = band,
          .depth = {shape.depth, depth},
          .rows = {shape.rows, band},
          .columns = {shape.columns, tile.vectors * target.lanes},
          .ragged = shape.ragged};
}

/// The packed right operand must stay in L2. The sums that wait for the next block of depth are
/// read in order, so they may leave it.
bool fitsCache(const MatmulTiling& tiling, const Target& target) {
  const int64_t right = tiling.depth.block * tiling.columns.block * 4;
  const int64_t sums = tiling.rows.block * tiling.columns.block * 4;
  const bool sumsWait = tiling.depth.count() > 1 || tiling.ragged == Ragged::depth;
  return right <= target.cacheBytes / 2 && (!sumsWait || sums <= target.cacheBytes);
}

double estimateCycles(const MatmulShape& shape, const MatmulTiling& tiling, const Target& target) {
  const int64_t height = tiling.tile.rows;
  const int64_t vectors = tiling.tile.vectors;
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double word = std::max({real(height * vectors) / 2, real(height + vectors) / 2 + 1,
                                shape.termsPerWord == 1 ? kFmaLatency : kPairLatency});
  const double tile = real(shape.depth) * word + real(tiling.depth.count()) * kTileCycles;
  const double left =
      (tiling.leftInPlace ? kLeftInPlaceCycles : kPackLeftCycles) +
      (shape.rows * shape.depth * 4 > kSharedCacheBytes ? kLeftFromMemoryCycles : 0);
  auto cyclesOf = [&](int64_t rows, int64_t columns, int64_t down, int64_t across) {
    const int64_t tiles = llvm::divideCeilSigned(rows, height) *
                          llvm::divideCeilSigned(columns, vectors * target.lanes);
    return real(tiles) * tile + real(down * across) * kTaskCycles +
           real(rows * across) * (real(shape.depth) * left + kRowCycles) +
           real(columns * down * shape.depth) * kPackRightCycles;
  };
  const double task = cyclesOf(std::min(tiling.rows.block, shape.rows),
                               std::min(tiling.columns.block, shape.columns), 1, 1);
  const double all = real(shape.batch) * cyclesOf(shape.rows, shape.columns, tiling.rows.count(),
                                                  tiling.columns.count());
  const int64_t tasks = shape.batch * tiling.rows.count() * tiling.columns.count();
  // Of many tasks, the short ones at the edges fill the gaps.
  const double rounds = real(llvm::divideCeilSigned(tasks, target.cores)) * task;
  return std::min(rounds, all / real(target.cores) + task / 2) + task * kSkew;
}

/// Visits every way to grow the smallest tasks that fits the cache.
void forTaskSizes(const MatmulShape& shape, const MatmulTiling& smallest, const Target& target,
                  llvm::function_ref<void(const MatmulTiling&)> visit) {
  const int64_t panel = smallest.columns.block;
  for (MatmulTiling narrow = smallest;
       narrow.columns.block < shape.columns + panel && fitsCache(narrow, target);
       narrow.columns.block += panel) {
    MatmulTiling tiling = narrow;
    for (int64_t pieces = 1; pieces * tiling.band < shape.rows + tiling.band;
         pieces += 1 + pieces / 16) {
      tiling.rows.block = evenBlock(shape.rows, pieces, tiling.band);
      if (fitsCache(tiling, target))
        visit(tiling);
    }
  }
}

} // namespace

MatmulTiling MatmulTiling::choose(const MatmulShape& shape, const Target& target) {
  MatmulTiling best = {};
  double least = std::numeric_limits<double>::infinity();
  const auto consider = [&](const MatmulTiling& tiling) {
    if (const double cycles = estimateCycles(shape, tiling, target); cycles < least) {
      least = cycles;
      best = tiling;
    }
  };
  // A quarter of the registers is for a row of the right operand and an element of the left.
  const int64_t sums = target.registers * 3 / 4;
  for (int64_t vectors = std::min(target.registers / 4 - 1, 4); vectors > 0; --vectors) {
    const Tile tile = {std::min<int64_t>(sums / vectors, 8), vectors, shape.termsPerWord};
    // Shallower blocks leave the cache room for more columns.
    for (const int64_t cuts : {1, 2, 3})
      forTaskSizes(shape, smallestTasks(shape, tile, cuts, target), target, consider);
  }
  return best;
}

} // namespace ingot::codegen::cpu
