// What keeps the passes linear must answer as the plain ways do.

#include "frontend/graph/to_module.h"
#include "ir/transforms/block_order.h"
#include "passes/memory/packing.h"

#include <gtest/gtest.h>
#include <ingot/ingot.h>

#include <random>

namespace ingot::passes {
namespace {

int64_t lowestFreeOffset(const Block& block, std::span<const Block> placed) {
  int64_t offset = 0;
  for (int64_t tried = -1; tried != offset;) {
    tried = offset;
    for (const Block& other : placed)
      if (other.first <= block.last && block.first <= other.last &&
          other.offset < offset + block.bytes)
        offset = std::max(offset, other.offset + other.bytes);
  }
  return offset;
}

TEST(Packing, GivesEachBlockTheLowestFreeOffset) {
  for (const int64_t launches : {1, 2, 7, 64, 300}) {
    std::mt19937 random(launches);
    const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
    std::vector<Block> blocks;
    for (int64_t bytes = 40; bytes > 0; bytes -= below(8) == 0 ? 1 : 0) {
      const int64_t first = below(launches);
      const std::array lasts = {first, first + below(4), first + below(launches), INT64_MAX};
      blocks.push_back({{bytes, first, lasts.at(below(4))}});
    }
    const int64_t extent = pack(blocks);
    int64_t end = 0;
    for (size_t i = 0; i < blocks.size(); ++i) {
      ASSERT_EQ(blocks[i].offset, lowestFreeOffset(blocks[i], std::span(blocks).first(i))) << i;
      end = std::max(end, blocks[i].offset + blocks[i].bytes);
    }
    EXPECT_EQ(extent, end);
  }
}

TEST(BlockOrder, SurvivesMovesIntoEverSmallerGaps) {
  Graph graph;
  Tensor y = graph.input("x", f32, {2});
  for (int i = 0; i < 100; ++i)
    y = exp(y);
  graph.output("y", y);
  const auto module = detail::exportModule(*detail::Access::record(graph));
  mlir::Block& block = ir::Symbols(*module).entry(ir::Phase::predict).front();
  const auto ops = llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
  BlockOrder order(block);
  for (size_t i = 2; i < ops.size(); ++i) {
    order.moveBefore(ops[i], ops[i - 1]);
    for (mlir::Operation* op : ops)
      ASSERT_TRUE(order.isBefore(op, op->getNextNode())) << i;
  }
}

} // namespace
} // namespace ingot::passes
