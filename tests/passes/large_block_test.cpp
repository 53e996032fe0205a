// What keeps the passes linear must answer as the plain ways do.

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

} // namespace
} // namespace ingot::passes
