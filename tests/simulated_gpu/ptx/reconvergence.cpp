// The ranks are a weak topological order of the basic blocks, by Bourdoncle's algorithm: order the
// strongly connected components, and then the inside of each with its head removed.

#include "tests/simulated_gpu/ptx/reconvergence.h"

#include <limits>

namespace ingot::sim {

namespace {

bool endsBlock(const Instruction& instruction) {
  return instruction.flow == Flow::label || instruction.flow == Flow::branch ||
         instruction.flow == Flow::exit;
}

/// A basic block goes by the position of its first instruction.
class Ranking {
public:
  explicit Ranking(std::span<Instruction> code)
      : code_(code), numbers_(code.size(), kUnvisited), nextRank_(code.size()) {}

  /// Returns the lowest number, of a block still on the stack, that `block` leads to.
  uint32_t visit(uint32_t block) {
    stack_.push_back(block);
    uint32_t lowest = numbers_[block] = ++visited_;
    const std::vector<uint32_t> successors = successorsOf(block);
    for (const uint32_t next : successors)
      lowest = std::min(lowest, numbers_[next] == kUnvisited ? visit(next) : numbers_[next]);
    if (lowest < numbers_[block])
      return lowest;

    for (; stack_.back() != block; stack_.pop_back())
      numbers_[stack_.back()] = kUnvisited;
    stack_.pop_back();
    numbers_[block] = kRanked;
    for (const uint32_t next : successors)
      if (numbers_[next] == kUnvisited)
        visit(next);

    --nextRank_;
    for (uint32_t position = block, last = lastOf(block); position <= last; ++position)
      code_[position].rank = nextRank_;
    return kRanked;
  }

private:
  static constexpr uint32_t kUnvisited = 0;
  static constexpr uint32_t kRanked = std::numeric_limits<uint32_t>::max();

  uint32_t lastOf(uint32_t block) const {
    while (!endsBlock(code_[block]))
      ++block;
    return block;
  }

  std::vector<uint32_t> successorsOf(uint32_t block) const {
    const uint32_t last = lastOf(block);
    std::vector<uint32_t> successors;
    if (code_[last].flow == Flow::branch)
      successors.push_back(code_[last].immediate);
    if (code_[last].flow == Flow::label || code_[last].guard)
      successors.push_back(last + 1);
    return successors;
  }

  std::span<Instruction> code_;
  std::vector<uint32_t> numbers_;
  std::vector<uint32_t> stack_;
  uint32_t visited_ = 0;
  /// Blocks are ranked from the last to the first.
  uint32_t nextRank_;
};

} // namespace

void rankForReconvergence(std::span<Instruction> code) { Ranking(code).visit(0); }

} // namespace ingot::sim
