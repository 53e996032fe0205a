// A plain tiled matmul without tensor cores: for operands that the library cannot take, and for
// when it has no algorithm that the runtime trusts.

#include "codegen/cuda/emitters.h"
#include "codegen/cuda/source/strip.h"

namespace ingot::codegen::cuda {
namespace {

constexpr std::string_view kTileProduct =
#include "codegen/cuda/matmul.cu.inc"
    ;

constexpr int64_t kTile = 64;

} // namespace

Grid emitMatmul(const Kernel& kernel) {
  auto matmul = mlir::cast<ir::MatmulOp>(kernel.anchor);
  const int64_t rowAxis = std::ssize(kernel.space) - 2;
  const int64_t columnAxis = rowAxis + 1;
  ir::Dims tiles = kernel.space;
  for (int64_t axis : {rowAxis, columnAxis})
    tiles[axis] = llvm::divideCeil(tiles[axis], kTile);

  Source s;
  const std::vector<std::string> tile = unflatten(s, "Index(blockIdx.x)", tiles);
  auto pointAt = [&](const std::string& row, const std::string& column) {
    return Point(kernel, s).at(tile).at(rowAxis, row).at(columnAxis, column);
  };
  s.lambda("lhs", "Index row, Index k", [&] {
    s.line("return widen({});", pointAt("row", "k")[kernel.input(matmul.getLhs())]);
  });
  s.lambda("rhs", "Index column, Index k", [&] {
    s.line("return widen({});", pointAt("k", "column")[kernel.input(matmul.getRhs())]);
  });
  s.lambda("finish", "Index row, Index column, float sum", [&] {
    Point point = pointAt("row", "column");
    point.give(kernel.anchorResult, "sum");
    point.store(kernel.stores);
  });
  s.line("multiplyTile({} * kTile, {} * kTile, lhs, rhs, finish);", tile[rowAxis],
         tile[columnAxis]);

  auto isContiguous = [&](mlir::Value operand, int64_t axis) {
    const Leaf* load = plainLoad(kernel, kernel.input(operand));
    return load && load->at.strides[axis] == 1;
  };
  const std::string sizes = fmt::format(
      "constexpr Index kRows = {}, kColumns = {}, kDepth = {};\n"
      "constexpr int kTile = {};\n"
      "constexpr bool kLhsIsContiguousInDepth = {}, kRhsIsContiguousInDepth = {};\n\n",
      kernel.space[rowAxis], kernel.space[columnAxis], ir::shapeOf(matmul.getLhs()).back(), kTile,
      isContiguous(matmul.getLhs(), columnAxis), isContiguous(matmul.getRhs(), rowAxis));
  return {.definitions = sizes + std::string(kTileProduct),
          .body = s.take(),
          .blocks = ir::product(tiles),
          .threads = kThreads};
}

} // namespace ingot::codegen::cuda
