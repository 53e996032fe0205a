// put_rows and update_rows. A block is one warp: its lanes test 32 indices at a time, and then
// share the columns of each row that the block owns.

#include "codegen/cuda/emitters.h"
#include "codegen/cuda/source/printer.h"
#include "codegen/kernel/row_update_problem.h"
#include "codegen/target/cuda.h"

namespace ingot::codegen::cuda {
namespace {

/// A few for each multiprocessor. Every block reads all indices.
constexpr int64_t kMostBlocks = 512;

void store(const Kernel& kernel, Point target, const std::string& value) {
  target.give(kernel.anchorResult, value);
  target.store(kernel.stores);
}

void copy(const Kernel& kernel, Source& s, mlir::Value operand, const std::string& from) {
  s.block(fmt::format("for (Index column = lane; column < {}; column += 32)", kernel.space[1]),
          [&] {
            const Point at = Point(kernel, s).at(1, "column");
            store(kernel, at.at(0, "row"), at.at(0, from)[kernel.input(operand)]);
          });
}

/// In the order of a row reduction in an update, which is the CPU's.
void storeSum(const Kernel& kernel, Source& s, const RowUpdateProblem& p) {
  const Point row = Point(kernel, s).at(0, "row");
  s.line("float sum = 0.0f;");
  s.block(fmt::format("for (Index column = lane; column < {}; column += 32)", p.width),
          [&] { s.line("sum += {};", row.at(1, "column")[kernel.input(p.values)]); });
  s.unrolled("level", 5, [&] { s.line("sum += __shfl_xor_sync(~0u, sum, 16 >> level);"); });
  s.block("if (lane == 0)", [&] { store(kernel, row.at(1, "0"), "sum"); });
}

} // namespace

Grid emitRowUpdate(const Kernel& kernel) {
  constexpr int64_t kRun = RowUpdateProblem::kRun;
  const RowUpdateProblem p(kernel.anchor);
  const int64_t blocks = std::min(p.runs(), kMostBlocks);
  const int64_t size = ir::countOf(p.indices);
  const std::string ownRow =
      fmt::format("(turn / {0} * {1} + Index(blockIdx.x)) * {0} + turn % {0}", kRun, blocks);

  Source s;
  s.line("const int lane = threadIdx.x;");
  if (!kernel.updatesInPlace)
    s.block(fmt::format("for (Index turn = 0; turn < {}; ++turn)", p.ownRows(blocks)), [&] {
      s.line("const Index row = {};", ownRow);
      s.block(fmt::format("if (row < {})", kernel.space[0]),
              [&] { copy(kernel, s, p.base, "row"); });
    });
  s.line("const int listed = int({});",
         p.count ? Point(kernel, s)[kernel.input(p.count)] : std::to_string(size));
  s.line("const bool isAll = listed > {};", size);
  s.line("const Index turns = isAll ? {} : listed;", p.ownRows(blocks));
  s.block("for (Index first = 0; first < turns; first += 32)", [&] {
    s.line("const Index turn = first + lane;");
    s.line("int named = isAll && turn < turns ? int({}) : -1;", ownRow);
    s.block("if (!isAll && turn < turns)", [&] {
      s.line("const int index = int({});", Point(kernel, s).at(0, "turn")[kernel.input(p.indices)]);
      s.line("named = index < 0 ? -1 : index / {};", p.group);
    });
    s.line("const bool isOwn = named >= 0 && named < {} && named / {} % {} == int(blockIdx.x);",
           p.rows, kRun, blocks);
    s.block("for (unsigned hits = __ballot_sync(~0u, isOwn); hits != 0; hits &= hits - 1)", [&] {
      s.line("const int finder = __popc(~hits & (hits - 1));");
      s.line("const Index row = __shfl_sync(~0u, named, finder);");
      if (p.sums)
        storeSum(kernel, s, p);
      else
        copy(kernel, s, p.values, p.count ? "row" : "(first + finder)");
    });
  });
  return {.body = s.take(), .blocks = blocks, .threads = kWarp};
}

} // namespace ingot::codegen::cuda
