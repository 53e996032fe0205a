// A segment tree over the launches. Each node knows the bytes that are taken in its period, with
// neighbours merged, so a block meets a few long ranges and not every earlier block.

#include "passes/memory/packing.h"

#include <algorithm>
#include <bit>
#include <vector>

namespace ingot::passes {
namespace {

struct Range {
  int64_t begin;
  int64_t end;
};

/// Sorted, and no two touch.
using Ranges = std::vector<Range>;

void insert(Ranges& ranges, Range range) {
  const auto first = std::ranges::lower_bound(ranges, range.begin, {}, &Range::end);
  const auto last = std::ranges::upper_bound(ranges, range.end, {}, &Range::begin);
  if (first == last) {
    ranges.insert(first, range);
    return;
  }
  *first = {std::min(first->begin, range.begin), std::max(last[-1].end, range.end)};
  ranges.erase(first + 1, last);
}

/// Walks through all lists at once, by offset. None is empty.
int64_t lowestGap(std::vector<std::span<const Range>>& lists, int64_t bytes) {
  const auto beginOf = [](std::span<const Range> list) { return list.front().begin; };
  std::ranges::make_heap(lists, std::greater(), beginOf);
  int64_t offset = 0;
  while (!lists.empty() && beginOf(lists.front()) < offset + bytes) {
    std::ranges::pop_heap(lists, std::greater(), beginOf);
    std::span<const Range>& list = lists.back();
    offset = std::max(offset, list.front().end);
    list = {std::ranges::upper_bound(list, offset, {}, &Range::end), list.end()};
    if (list.empty())
      lists.pop_back();
    else
      std::ranges::push_heap(lists, std::greater(), beginOf);
  }
  return offset;
}

class Arena {
public:
  explicit Arena(int64_t launches) : launches_(launches), nodes_(2 * launches) {}

  void place(Block& block) {
    lists_.clear();
    visit(block, [&](const Node& node, bool isWithin) {
      if (const Ranges& taken = isWithin ? node.atSomeTime : node.throughout; !taken.empty())
        lists_.emplace_back(taken);
    });
    block.offset = lowestGap(lists_, block.bytes);
    const Range range = {block.offset, block.offset + block.bytes};
    visit(block, [&](Node& node, bool isWithin) {
      insert(node.atSomeTime, range);
      if (isWithin)
        insert(node.throughout, range);
    });
  }

private:
  /// A node's lists leave out the blocks that span the whole period of an ancestor.
  struct Node {
    Ranges throughout;
    Ranges atSomeTime;
  };

  /// Descends until a node's period, [first, first + length), is within the block's.
  template <class Visitor>
  void descend(const Block& block, size_t node, int64_t first, int64_t length, const Visitor& see) {
    const int64_t last = first + length - 1;
    if (block.last < first || last < block.first)
      return;
    const bool isWithin = block.first <= first && last <= block.last;
    see(nodes_[node], isWithin);
    if (isWithin)
      return;
    descend(block, 2 * node, first, length / 2, see);
    descend(block, (2 * node) + 1, first + (length / 2), length / 2, see);
  }
  void visit(const Block& block, const auto& see) { descend(block, 1, 0, launches_, see); }

  /// A power of two.
  int64_t launches_;
  /// The halves of node n are 2 n and 2 n + 1.
  std::vector<Node> nodes_;
  std::vector<std::span<const Range>> lists_;
};

} // namespace

int64_t pack(std::span<Block> blocks) {
  std::vector<Block*> bySize;
  // Two blocks that meet do so when one of them begins, so later launches do not matter.
  uint64_t launches = 1;
  for (Block& block : blocks) {
    bySize.push_back(&block);
    launches = std::max<uint64_t>(launches, block.first + 1);
  }
  std::ranges::sort(bySize, [](const Block* a, const Block* b) {
    return a->bytes != b->bytes ? a->bytes > b->bytes : a < b;
  });
  Arena arena(static_cast<int64_t>(std::bit_ceil(launches)));
  int64_t extent = 0;
  for (Block* block : bySize) {
    arena.place(*block);
    extent = std::max(extent, block->offset + block->bytes);
  }
  return extent;
}

} // namespace ingot::passes
