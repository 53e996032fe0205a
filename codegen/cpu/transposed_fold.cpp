// A *piece* is four words of one column. The loads put each piece into its 128 bits of a vector, so
// only shuffles within those bits remain, half as many as a whole square would take.

#include "codegen/cpu/transposed_fold.h"

#include "codegen/cpu/bf16.h"

#include <mlir/Dialect/Vector/IR/VectorOps.h>

namespace ingot::codegen::cpu {
namespace {

constexpr int64_t kPieceWords = 4;

/// `pieces` are equally long, and a power of two of them.
Val joined(llvm::ArrayRef<Val> pieces) {
  if (pieces.size() == 1)
    return pieces.front();
  const Val low = joined(pieces.take_front(pieces.size() / 2));
  const Val high = joined(pieces.drop_front(pieces.size() / 2));
  const int64_t lanes = 2 * mlir::cast<mlir::VectorType>(low.type()).getNumElements();
  return low.emitter().emit<mlir::vector::ShuffleOp>(low, high, llvm::to_vector(llvm::seq(lanes)));
}

/// Transposes each 4 x 4 block of four vectors.
Vals transposePieces(KernelBuilder& k, const Vals& x) {
  // Takes runs of `run` lanes from a and b in turn, from the lower or the upper half of each piece.
  const auto interleave = [&](Val a, Val b, int64_t run, int64_t half) {
    return k.shuffle(a, b, [&](int64_t lane) {
      const int64_t i = lane % kPieceWords;
      return (i / run % 2 * k.lanes) + (lane - i) + (2 * half) + (run == 1 ? i / 2 : i % 2);
    });
  };
  Vals words;
  for (const int64_t half : {0, 1}) {
    const Val first = interleave(x[0], x[1], 1, half);
    const Val second = interleave(x[2], x[3], 1, half);
    words.append({interleave(first, second, 2, 0), interleave(first, second, 2, 1)});
  }
  return words;
}

/// The pieces of the columns `first`, `first + 4`, ... that start at the term `start`, as one
/// vector of words. Only `terms` of each piece exist. What is computed from the loads takes whole
/// vectors.
Val readPieces(KernelBuilder& k, const Evaluator& outer, mlir::Value value, const Range& rows,
               const Range& columns, Val first, Val start, int64_t terms) {
  const int64_t lanes = k.lanes;
  Evaluator whole(k);
  Mask exists;
  k.withLanes(kPieceWords * rows.perWord, [&] {
    const Mask mask = terms < k.lanes ? k.firstLanes(terms) : Mask();
    for (const mlir::BlockArgument leaf : k.kernel.leavesBehind(value)) {
      Vals pieces;
      for (int64_t lane = 0; lane < lanes; lane += kPieceWords) {
        const Val column =
            columns.mayPassEnd ? atMost(first + lane, columns.size - 1) : first + lane;
        pieces.push_back(outer.at(columns.axis, column).along(rows.axis, start, mask)[leaf]);
      }
      whole.give(leaf, joined(pieces));
    }
    if (terms % rows.perWord != 0)
      exists = joined(Vals(lanes / kPieceWords, mask));
  });
  Val words;
  k.withLanes(lanes * rows.perWord, [&] {
    words = rows.perWord == 1
                ? whole.real(value)
                : pairNeighbours(exists ? select(exists, whole[value], 0) : whole[value]);
  });
  return words;
}

} // namespace

Vals foldTransposed(KernelBuilder& k, const Evaluator& outer, mlir::Value value, const Range& rows,
                    const Range& columns, const Vals& initial, TakeWords take,
                    llvm::function_ref<void(Val)> amidLoads) {
  const auto takePiece = [&](Val start, int64_t terms, const Vals& carried) {
    const int64_t words = llvm::divideCeilSigned(terms, rows.perWord);
    const Val first = start / rows.perWord;
    Vals vectors;
    for (int64_t i = 0; i < kPieceWords; ++i) {
      vectors.push_back(
          readPieces(k, outer, value, rows, columns, columns.begin + i, start, terms));
      if (amidLoads && i < words)
        amidLoads(first + i);
    }
    vectors = transposePieces(k, vectors);
    return take(first, llvm::ArrayRef(vectors).take_front(words), carried);
  };
  // Unrolling this loop makes it slower, by half for 16 rows.
  const int64_t piece = kPieceWords * rows.perWord;
  const int64_t whole = rows.size / piece * piece;
  Vals carried = initial;
  if (whole > 0)
    carried = k.fold(0, whole, piece, initial,
                     [&](Val start, const Vals& soFar) { return takePiece(start, piece, soFar); });
  return whole < rows.size ? takePiece(k.index(whole), rows.size - whole, carried) : carried;
}

} // namespace ingot::codegen::cpu
