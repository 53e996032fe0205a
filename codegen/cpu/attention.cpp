#include "codegen/cpu/attention.h"

#include <cmath>

namespace ingot::codegen::cpu {
namespace {

constexpr int64_t kTileSide = 64;
constexpr int64_t kStretchTiles = 4;
/// The widest vector of any target.
constexpr int64_t kSideMultiple = 16;
/// One draw gives the dropout bits of this many keys.
constexpr int64_t kKeysPerDraw = 4;

// The axes of q, k and v, and those of the bias and the mask.
enum : uint8_t { kBatch, kTime, kHead, kSize };
enum : uint8_t { kScoreHead = 1, kScoreQuery, kScoreKey };

int64_t tileSide(int64_t size) {
  return std::min<int64_t>(kTileSide, llvm::alignTo(size, kSideMultiple));
}

Range rangeOf(int64_t axis, int64_t size, Val begin, int64_t count) {
  return {axis, size, begin, begin + count, size % count != 0};
}

} // namespace

AttentionTiles::AttentionTiles(KernelBuilder& k, const AttentionProblem& problem)
    : tileQueries(tileSide(problem.queries)), tileKeys(tileSide(problem.keys)),
      stretches{problem.queries,
                tileQueries *
                    std::min(kStretchTiles, llvm::divideCeilSigned(problem.queries, tileQueries))},
      k_(k), problem_(problem) {
  Evaluator uniform(k);
  for (auto [word, value] : llvm::zip(key_, k.kernel.randomKey))
    word = uniform[value];
  firstHead_ = problem.firstHead
                   ? resize(k.firstLane(uniform[k.kernel.input(problem.firstHead)]), k.getI64Type())
                   : k.index(0);
}

Matrix AttentionTiles::allocate(int64_t rows, int64_t columns) {
  return {k_.scratch(padded(rows) * padded(columns)), padded(columns)};
}

AttentionTiles::PerTile AttentionTiles::allocatePerTile(int64_t rows, int64_t columns) {
  return {allocate(stretches.block / tileQueries * padded(rows), columns), padded(rows)};
}

void AttentionTiles::forTiles(Val begin, llvm::function_ref<void(Val, Val)> body) {
  k_.forRange(begin, stretches.end(begin), tileQueries,
              [&](Val query) { body((query - begin) / tileQueries, query); });
}

void AttentionTiles::forKeyTiles(Val begin, bool skipHidden, llvm::function_ref<void(Val)> body) {
  k_.forRange(0, problem_.causal && skipHidden ? stretches.end(begin) : k_.index(problem_.keys),
              tileKeys, body);
}

void AttentionTiles::unlessHidden(const TilePlace& place, llvm::function_ref<void()> body) {
  if (problem_.causal)
    k_.when(place.key < place.query + tileQueries, body);
  else
    body();
}

void AttentionTiles::load(mlir::Value operand, Val batch, Val head, Val time, int64_t count,
                          const Matrix& to, double factor) {
  const llvm::ArrayRef<int64_t> shape = ir::shapeOf(operand);
  const Evaluator ofHead = Evaluator(k_).at(kBatch, batch).at(kHead, head);
  Range rows = rangeOf(kTime, shape[kTime], time, count);
  Range columns = {kSize, shape[kSize], k_.index(0), k_.index(shape[kSize])};
  Matrix packed = to;
  if (to.columnStride != 1) {
    std::swap(rows, columns);
    packed = to.transposed();
  }
  pack(k_, ofHead, k_.kernel.input(operand), rows, columns, [&](Val row, Val column, Val vector) {
    k_.store(packed.at(row, column), factor == 1 ? vector : vector * factor);
  });
}

void AttentionTiles::storeTransposed(mlir::Value result, const TilePlace& place, const Matrix& from,
                                     llvm::function_ref<Val(Val)> factor) {
  const Store* store = k_.kernel.storeOf(result);
  if (!store)
    return;
  const int64_t size = ir::shapeOf(result)[kSize];
  const Evaluator ofHead = Evaluator(k_).at(kBatch, place.batch).at(kHead, place.head);
  k_.forRange(0, tileQueries, k_.lanes, [&](Val column) {
    const Val scale = factor(column);
    k_.forVectors(k_.index(0), k_.index(size), size, [&](Val first, Mask mask) {
      Vals square;
      for (int64_t lane = 0; lane < k_.lanes; ++lane)
        square.push_back(k_.load(from.at(first + lane, column)) * scale);
      k_.transpose(square);
      for (int64_t lane = 0; lane < k_.lanes; ++lane) {
        const Val query = place.query + column + lane;
        auto write = [&] {
          ofHead.at(kTime, query).along(kSize, first, mask).storeReal(*store, square[lane]);
        };
        if (problem_.queries % tileQueries == 0)
          write();
        else
          k_.when(query < problem_.queries, write);
      }
    });
  });
}

void AttentionTiles::fill(const Matrix& matrix, Num rows, double value) {
  k_.forRange(0, k_.index(rows) * matrix.rowStride, k_.lanes,
              [&](Val i) { k_.store(matrix.start + i, k_.constant(value)); });
}

void AttentionTiles::computeScores(const Matrix& scores, const Matrix& keys, const Matrix& queries,
                                   const TilePlace& place) {
  multiply(k_, scores, keys, queries, tileKeys, tileQueries, problem_.size, false);
  auto adjust = [&](mlir::Value operand, llvm::function_ref<Val(Val score, Val element)> rule) {
    if (!operand)
      return;
    const Range rows = rangeOf(kScoreKey, problem_.keys, place.key, tileKeys);
    const Range columns = rangeOf(kScoreQuery, problem_.queries, place.query, tileQueries);
    pack(k_, Evaluator(k_).at({place.batch, place.head}), k_.kernel.input(operand), rows, columns,
         [&](Val row, Val column, Val element) {
           const Pointer score = scores.at(row, column);
           k_.store(score, rule(k_.load(score), element));
         });
  };
  adjust(problem_.bias, [](Val score, Val bias) { return score + bias; });
  adjust(problem_.mask, [](Val score, Val seen) { return select(seen != 0, score, -HUGE_VAL); });
}

AttentionTiles::Lanes AttentionTiles::lanesAt(const TilePlace& place, Val column) {
  const mlir::Type i32 = k_.getI32Type();
  const Val first = place.query + column;
  const Val lastKey = problem_.causal ? k_.ramp(first - place.key, 1, i32)
                                      : k_.ramp(k_.index(problem_.keys - 1) - place.key, 0, i32);
  const Val exists = k_.firstLanes(k_.index(problem_.queries) - first);
  const Val counter =
      (place.batch * problem_.allHeads + firstHead_ + place.head) * problem_.queries + first;
  return {select(exists, lastKey, -1), k_.ramp(counter, 1, i32)};
}

Val AttentionTiles::isVisible(const Lanes& lanes, Val row) {
  return k_.splat(resize(row, k_.getI32Type())) <= lanes.lastKey;
}

Val AttentionTiles::foldKeys(const TilePlace& place, const Lanes& lanes, Val initial,
                             llvm::function_ref<Val(Val, Val, Keep)> body) {
  const double dropout = problem_.dropout;
  const Vals last = k_.fold(0, tileKeys, kKeysPerDraw, {initial}, [&](Val first, Vals carried) {
    Words words;
    if (dropout > 0)
      words = threefry(
          key_, {lanes.counter, k_.ramp((place.key + first) / kKeysPerDraw, 0, k_.getI32Type())});
    for (int64_t i = 0; i < kKeysPerDraw; ++i) {
      Val kept;
      if (dropout > 0)
        kept = (i % 2 == 0 ? words[i / 2] & 0xFFFF : words[i / 2] >> 16) >=
               std::round(65536 * dropout);
      carried.front() = body(first + i, carried.front(), [&](Val x) {
        return kept ? select(kept, x * (1 / (1 - dropout)), 0) : x;
      });
    }
    return carried;
  });
  return last.front();
}

} // namespace ingot::codegen::cpu
