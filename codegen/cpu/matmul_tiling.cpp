#include "codegen/cpu/matmul_tiling.h"

#include "codegen/cpu/tile_product.h"

#include <cmath>

namespace ingot::codegen::cpu {
namespace {

/// Deep enough to hide loading and storing a tile's sums.
constexpr int64_t kDepthBlock = 384;
/// A whole number of vectors and of tiles on every target, and with kDepthBlock within L1.
constexpr int64_t kBand = 16;

// Rough estimates in cycles. Only their ratios matter.
constexpr double kPackLeftCycles = 0.4;  // For each element.
constexpr double kPackRightCycles = 0.8; // For each element.
constexpr double kTaskCycles = 1000;

/// The size that cuts `size` into at most `pieces` blocks, all but the last equal.
int64_t evenBlock(int64_t size, int64_t pieces, int64_t multiple) {
  return llvm::alignTo(llvm::divideCeil(size, pieces), multiple);
}

/// The packed right operand and the sums that wait for the next block of depth must stay in L2.
bool fitsCache(const MatmulTiling& tiling, const Target& target) {
  const int64_t right = tiling.depth.block * tiling.columns.block * sizeof(float);
  const int64_t sums = tiling.rows.block * tiling.columns.block * sizeof(float);
  return right <= target.cacheBytes * 2 / 5 &&
         (tiling.depth.count() == 1 || right + sums <= target.cacheBytes * 3 / 4);
}

double estimateCycles(const MatmulShape& shape, const MatmulTiling& tiling, const Target& target) {
  const auto rows = static_cast<double>(std::min(tiling.rows.block, shape.rows));
  const auto columns = static_cast<double>(std::min(tiling.columns.block, shape.columns));
  const double task = kTaskCycles + static_cast<double>(shape.depth) *
                                        (rows * columns / (2 * target.lanes) +
                                         rows * kPackLeftCycles + columns * kPackRightCycles);
  const int64_t tasks = shape.batch * tiling.rows.count() * tiling.columns.count();
  // Cores never run quite alike, so on average the others wait for part of the last task.
  return task * (static_cast<double>(llvm::divideCeil(tasks, target.cores)) + 0.1);
}

} // namespace

MatmulTiling MatmulTiling::choose(const MatmulShape& shape, const Target& target) {
  const int64_t panel = kTileVectors * target.lanes;
  const int64_t depthBlock =
      evenBlock(shape.depth, llvm::divideCeil(shape.depth, kDepthBlock), target.lanes);
  MatmulTiling best = {
      {shape.rows, kBand}, {shape.columns, panel}, {shape.depth, depthBlock}, kBand};
  MatmulTiling tiling = best;
  for (tiling.columns.block = panel; tiling.columns.block < shape.columns + panel;
       tiling.columns.block += panel) {
    tiling.rows.block = kBand;
    if (!fitsCache(tiling, target))
      break;
    for (int64_t pieces = 1; pieces * kBand <= shape.rows + kBand; pieces += 1 + pieces / 16) {
      tiling.rows.block = evenBlock(shape.rows, pieces, kBand);
      if (fitsCache(tiling, target) &&
          estimateCycles(shape, tiling, target) < estimateCycles(shape, best, target))
        best = tiling;
    }
  }
  return best;
}

} // namespace ingot::codegen::cpu
