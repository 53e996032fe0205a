// Scatter-add without atomics. A block owns a few rows of the result, each thread one strip of
// them. It finds the updates that name those rows and adds them in order, as the op demands.

#include "codegen/cuda/emitters.h"
#include "codegen/cuda/source/strip.h"
#include "codegen/target/cuda.h"

namespace ingot::codegen::cuda {
namespace {

constexpr std::string_view kListing =
#include "codegen/cuda/scatter.cu.inc"
    ;

/// Every block reads all indices, so a tall table has several rows in a block; but a block adds
/// its updates one after another, so there should be about this many blocks at least.
constexpr int64_t kEnoughBlocks = 1024;
constexpr int64_t kMostRows = 8;
/// The sums are f32, and kMostRows of them must fit static shared memory.
constexpr int64_t kWidestStrip = 4;

} // namespace

Grid emitScatter(const Kernel& kernel) {
  auto scatter = mlir::cast<ir::ScatterAddOp>(kernel.anchor);
  const int64_t height = kernel.space[0];
  const int64_t updates = ir::countOf(scatter.getIndices());
  const int64_t width = std::min(stripWidth(kernel), kWidestStrip);
  const int64_t strips = kernel.space[1] / width;
  const int threads = std::min<int64_t>(kThreads, llvm::alignTo(strips, kWarp));
  const int64_t rows = std::clamp<int64_t>(height / kEnoughBlocks, 1, kMostRows);
  const ir::Dims blocks = {llvm::divideCeilSigned(height, rows),
                           llvm::divideCeilSigned(strips, threads)};

  Source s;
  const std::vector<std::string> block = unflatten(s, "Index(blockIdx.x)", blocks);
  s.line("const Index firstRow = {} * {};", block[0], rows);
  s.line("const Index rows = {0} - firstRow < {1} ? {0} - firstRow : {1};", height, rows);
  s.line("const Index column = ({} * {} + threadIdx.x) * {};", block[1], threads, width);
  s.line("const bool isActive = column < {};", kernel.space[1]);
  s.line("__shared__ float sums[{}][{}][{}];", rows, width, threads);
  s.line("__shared__ int list[{} * kTests];", threads);
  auto stripOf = [&](const std::string& row) {
    return Strip(kernel, s, Point(kernel, s).at(0, row), 1, "column", width);
  };
  auto forOwnRows = [&](llvm::function_ref<void(Strip)> body) {
    s.block("for (Index row = firstRow; isActive && row < firstRow + rows; ++row)",
            [&] { body(stripOf("row")); });
  };
  auto setSums = [&](Strip& strip, mlir::Value operand, std::string_view assignment) {
    const mlir::Value value = kernel.input(operand);
    strip.forEach(value, [&](Point& point) {
      s.line("sums[row - firstRow][e][threadIdx.x] {} {};", assignment, point[value]);
    });
  };

  forOwnRows([&](Strip strip) { setSums(strip, scatter.getBase(), "="); });
  s.block(fmt::format("for (Index done = 0; done < {}; done += {} * kTests)", updates, threads),
          [&] {
            s.line("const int count = listUpdates<{}>(a, done, {}, firstRow, rows, list);", threads,
                   updates);
            s.line("#pragma unroll 4");
            s.block("for (int n = 0; n < (isActive ? count : 0); ++n)", [&] {
              s.line("const Index update = done + list[n];");
              s.line("const Index row = rowOf(a, update);");
              Strip strip = stripOf("update");
              setSums(strip, scatter.getUpdates(), "+=");
            });
          });
  forOwnRows([&](Strip strip) {
    const std::string pack = declarePack(s, kernel.anchorResult.getType(), width);
    s.unrolled("e", width, [&] { s.line("{}[e] = sums[row - firstRow][e][threadIdx.x];", pack); });
    strip.give(kernel.anchorResult, pack);
    strip.store(kernel.stores);
  });
  return {.definitions = fmt::format(
              "{}\n{}\n{}", Strip::kDefinitions,
              deviceFunction(kernel, "rowOf", kernel.input(scatter.getIndices()), 1), kListing),
          .body = s.take(),
          .blocks = ir::product(blocks),
          .threads = threads};
}

} // namespace ingot::codegen::cuda
