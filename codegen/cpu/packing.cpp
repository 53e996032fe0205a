#include "codegen/cpu/packing.h"

#include "codegen/cpu/bf16.h"

namespace ingot::codegen::cpu {
namespace {

/// The words at one position of the range `across`, which are read along the other range.
class Line {
public:
  Line(const Evaluator& outer, mlir::Value value, const Range& across, Val position,
       bool mayPassEnd)
      : value_(value), padding_(across.padding) {
    const bool isOdd = across.isRagged ? across.perWord > 1 : across.size % across.perWord != 0;
    const Num last = across.isRagged ? Num(across.end - 1) : Num(across.size - 1);
    for (int64_t term = 0; term < across.perWord; ++term) {
      const Val index = position + term;
      const bool clamps = mayPassEnd || (isOdd && term > 0);
      terms_.push_back(outer.at(across.axis, clamps ? atMost(index, last) : index));
    }
    if (isOdd)
      hasLater_ = position < last;
  }

  void hoist() {
    for (Evaluator& term : terms_)
      term.hoist(value_);
  }

  /// The builder must have a lane for each position.
  Val read(const Range& along, Val start, Mask mask) const {
    Evaluator first = terms_.front().along(along.axis, start, mask);
    if (along.perWord > 1) {
      const bool isOdd = mask && (along.isRagged || along.size % 2 != 0);
      return pairNeighbours(padded(first[value_], isOdd ? mask : Val(), along.padding));
    }
    if (terms_.size() == 1)
      return first.real(value_);
    const Val earlier = first[value_];
    const Val later = terms_.back().along(along.axis, start, mask)[value_];
    return pairUp(earlier, padded(later, hasLater_, padding_));
  }

private:
  static Val padded(Val bits, Val exists, Padding padding) {
    return exists ? select(exists, bits, padding == Padding::negativeZero ? kNegativeZero : 0)
                  : bits;
  }

  mlir::Value value_;
  Padding padding_;
  llvm::SmallVector<Evaluator, 0> terms_;
  /// Null if every pair is whole.
  Val hasLater_;
};

/// For each vector of words along a range: reads it from all `lines`, and gives them to `body` with
/// the number of their first word.
void forWords(KernelBuilder& k, llvm::ArrayRef<Line> lines, const Range& along,
              llvm::function_ref<void(Val word, Vals vectors)> body) {
  const int64_t lanes = k.lanes;
  k.withLanes(lanes * along.perWord, [&] {
    k.forRange(along.begin, along.end, k.lanes, [&](Val start) {
      const auto read = [&](Mask mask) {
        Vals vectors;
        for (const Line& line : lines)
          vectors.push_back(line.read(along, start, mask));
        k.withLanes(lanes, [&] { body(along.wordOf(start), vectors); });
      };
      if (along.isRagged)
        read(k.firstLanes(along.end - start));
      else
        k.withMask(start, along.size, along.mayPassEnd, read);
    });
  });
}

void packStraight(KernelBuilder& k, const Evaluator& outer, mlir::Value value, const Range& rows,
                  const Range& columns, Put put) {
  k.forRange(rows.begin, rows.end, rows.perWord, [&](Val row) {
    Line line(outer, value, rows, row, rows.mayPassEnd);
    line.hoist();
    forWords(k, line, columns,
             [&](Val column, Vals vectors) { put(rows.wordOf(row), column, vectors.front()); });
  });
}

void packTransposed(KernelBuilder& k, const Evaluator& outer, mlir::Value value, const Range& rows,
                    const Range& columns, Put put) {
  const int64_t width = k.lanes * columns.perWord;
  const bool overhangs = columns.mayPassEnd || columns.isRagged || columns.size % width != 0;
  k.forRange(columns.begin, columns.end, width, [&](Val column) {
    llvm::SmallVector<Line, 0> lines;
    for (int64_t lane = 0; lane < k.lanes; ++lane)
      lines.emplace_back(outer, value, columns, column + lane * columns.perWord, overhangs);
    forWords(k, lines, rows, [&](Val row, Vals square) {
      k.transpose(square);
      const Val across = columns.wordOf(column);
      for (auto [lane, vector] : llvm::enumerate(square))
        put(row + lane, across, vector);
    });
  });
}

} // namespace

bool runsAlong(const Kernel& kernel, mlir::Value value, int64_t axis, int64_t other) {
  auto gathers = [&](int64_t laneAxis) {
    return llvm::count_if(kernel.leavesBehind(value), [&](mlir::BlockArgument argument) {
      const Leaf& leaf = kernel.leafOf(argument);
      return leaf.kind == Leaf::Kind::load && leaf.at.strides[laneAxis] > 1;
    });
  };
  return gathers(axis) < gathers(other);
}

Vals wordsAcross(const Evaluator& outer, mlir::Value value, const Range& rows, Val position,
                 const Range& columns, llvm::ArrayRef<Val> starts) {
  const Line line(outer, value, rows, position, false);
  return llvm::map_to_vector<4>(starts, [&](Val start) { return line.read(columns, start, {}); });
}

void pack(KernelBuilder& k, const Evaluator& outer, mlir::Value value, const Range& rows,
          const Range& columns, Put put) {
  Evaluator block = outer;
  block.hoist(value);
  if (runsAlong(k.kernel, value, rows.axis, columns.axis))
    packTransposed(k, block, value, rows, columns, put);
  else
    packStraight(k, block, value, rows, columns, put);
}

} // namespace ingot::codegen::cpu
