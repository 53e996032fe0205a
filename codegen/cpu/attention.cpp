#include "codegen/cpu/attention.h"

#include "codegen/cpu/bf16.h"
#include "codegen/cpu/vector_math.h"

#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include <cmath>

namespace ingot::codegen::cpu {
namespace {

/// The side of a tile of scores is a multiple of every target's register tile, both ways.
constexpr int64_t kTileSide = 96;
/// The widest strip or register tile of any target.
constexpr int64_t kSideMultiple = 32;
constexpr int64_t kLineElements = kCacheLine / sizeof(float);

// The axes of q, k and v, and those of the bias and the mask.
enum : uint8_t { kBatch, kTime, kHead, kSize };
enum : uint8_t { kScoreHead = 1, kScoreQuery, kScoreKey };

Blocks tilesOf(int64_t size) {
  return {size, std::min<int64_t>(kTileSide, llvm::alignTo(size, kSideMultiple))};
}

Range rangeOf(int64_t axis, const Blocks& tiles, Val begin) {
  return {axis, tiles.size, begin, tiles.end(begin)};
}

/// Two vectors divide the usual head sizes, and the sums take three quarters of the registers.
Tile registerTile(const KernelBuilder& k, const AttentionProblem& problem) {
  auto gradient = mlir::dyn_cast<ir::AttentionGradOp>(k.kernel.anchor);
  const mlir::Type element = ir::elementOf(problem.q);
  const bool isMixed = gradient && ir::elementOf(gradient.getDOut()) != element;
  return {.rows = k.target.registers > 16 ? 8 : 6,
          .vectors = 2,
          .termsPerWord = isMixed ? 1 : termsPerWord(k.target, element)};
}

/// How many keys of the tile come before its first query. It may be negative.
Val leadOf(const TilePlace& place) {
  const Val lead = place.query - place.key;
  return place.past ? lead + place.past : lead;
}

} // namespace

Blocks keyTilesOf(const AttentionProblem& problem) { return tilesOf(problem.keys); }

Val pastOf(KernelBuilder& k, const AttentionProblem& problem, Val batch) {
  if (!problem.past)
    return {};
  const Val past = k.firstLane(Evaluator(k).at(kBatch, batch)[k.kernel.input(problem.past)]);
  return atMost(atLeast(resize(past, k.getI64Type()), 0), problem.keys);
}

Val firstKeyOf(const AttentionProblem& problem, Val query, Val past) {
  if (problem.window == 0)
    return query.emitter().index(0);
  // Even a query far past the keys has one tile, which starts its sums.
  const Val first = (past ? query + past : query) - (problem.window - 1);
  const int64_t block = keyTilesOf(problem).block;
  return atMost(atLeast(first, 0), problem.keys - 1) / block * block;
}

Val endKeyOf(const AttentionProblem& problem, Val end, Val past) {
  if (problem.causal)
    return past ? atMost(end + past, problem.keys) : end;
  return problem.window > 0 ? atMost(end + (problem.window - 1), problem.keys)
                            : end.emitter().index(problem.keys);
}

Val squash(const AttentionProblem& problem, Val score) {
  Emitter& e = score.emitter();
  return {e, mlir::math::TanhOp::create(e, score * (1 / problem.softcap))};
}

AttentionTiles::AttentionTiles(KernelBuilder& k, const AttentionProblem& problem)
    : queries(tilesOf(problem.queries)), keys(keyTilesOf(problem)), k_(k), problem_(problem),
      tile_(registerTile(k, problem)), upcoming_(k) {
  Evaluator uniform(k);
  for (auto [word, value] : llvm::zip(key_, k.kernel.randomKey))
    word = k.firstLane(uniform[value]);
  firstHead_ = problem.firstHead
                   ? resize(k.firstLane(uniform[k.kernel.input(problem.firstHead)]), k.getI64Type())
                   : k.index(0);
}

Matrix AttentionTiles::allocate(int64_t rows, int64_t columns) {
  return allocate(1, rows, columns).first;
}

AttentionTiles::Stack AttentionTiles::allocate(int64_t count, int64_t rows, int64_t columns) {
  // An odd number of cache lines spreads a column over all sets of L1.
  const int64_t pitch = (llvm::divideCeilSigned(columns, kLineElements) | 1) * kLineElements;
  // Packing writes whole squares, and products whole register tiles.
  const int64_t height = llvm::alignTo(llvm::alignTo(rows, k_.lanes), tile_.rows);
  return {{k_.scratch(count * height * pitch), pitch}, height};
}

AttentionTiles::Weights AttentionTiles::allocateWeights(const Matrix& scores, bool overKeys,
                                                        bool overQueries) {
  if (!takesPairs())
    return {scores, scores};
  Weights weights;
  if (overKeys)
    weights.overKeys = allocate(words(keys.block), queries.block);
  if (overQueries)
    weights.overQueries = allocate(keys.block, words(queries.block));
  return weights;
}

void AttentionTiles::clear(const Matrix& matrix, Num begin, Num end) {
  k_.forRange(k_.index(begin) * matrix.rowStride, k_.index(end) * matrix.rowStride, k_.lanes,
              [&](Val i) { k_.store(matrix.start + i, k_.constant(0)); });
}

void AttentionTiles::forTiles(Val begin, Val end, llvm::function_ref<void(Val, Val)> body) {
  k_.forRange(begin, end, queries.block,
              [&](Val query) { body((query - begin) / queries.block, query); });
}

void AttentionTiles::unlessMasked(const TilePlace& place, Val end,
                                  llvm::function_ref<void()> body) {
  // One tile is seldom hidden whole.
  if (!problem_.mask || keys.count() == 1) {
    body();
    return;
  }
  const mlir::Value mask = k_.kernel.input(problem_.mask);
  const auto seeAny = [&](Val begin, Val until) {
    const auto addKeys = [&](Val key, const Vals& before) {
      const Mask exist = k_.firstLanes(k_.index(problem_.keys) - key);
      Evaluator ofKeys = Evaluator(k_).at({place.batch, place.head}).along(kScoreKey, key, exist);
      ofKeys.hoist(mask);
      return k_.fold(begin, until, 1, before, [&](Val query, const Vals& seen) {
        return Vals{seen[0] | (exist & (ofKeys.at(kScoreQuery, query).real(mask) != 0))};
      });
    };
    const Val seen =
        k_.fold(place.key, keys.end(place.key), k_.lanes, {k_.firstLanes(0)}, addKeys)[0];
    return Vals{k_.emit<mlir::vector::ReductionOp>(mlir::vector::CombiningKind::OR, seen)};
  };
  // In most tiles that are not hidden, the first query already sees a key.
  Vals first = seeAny(place.query, place.query + 1);
  k_.when(k_.choose(
              first[0], [&] { return first; }, [&] { return seeAny(place.query + 1, end); })[0],
          body);
}

// Without a mask, the first tile of keys overwrites the sums.
void AttentionTiles::startSums(const Matrix& sums) {
  if (problem_.mask)
    clear(sums, 0, queries.block);
}

Val AttentionTiles::followsKeys(const TilePlace& place) {
  if (problem_.mask)
    return Num(1).as(k_, k_.getI1Type());
  return place.key != firstKeyOf(problem_, place.query, place.past);
}

Val AttentionTiles::isVisible(const TilePlace& place) {
  if (problem_.window > 0) {
    const Val hasBegun = place.key >= firstKeyOf(problem_, place.query, place.past);
    return hasBegun & (place.key < endKeyOf(problem_, queries.end(place.query), place.past));
  }
  if (place.past)
    return leadOf(place) + queries.length(place.query) > 0;
  return problem_.causal ? place.key <= place.query : Num(1).as(k_, k_.getI1Type());
}

void AttentionTiles::load(mlir::Value operand, Val batch, Val head, const Blocks& times, Val time,
                          const Matrix& to, Depth depth) {
  const int64_t size = ir::shapeOf(operand)[kSize];
  const Evaluator ofHead = Evaluator(k_).at(kBatch, batch).at(kHead, head);
  Range rows = rangeOf(kTime, times, time);
  Range columns = {kSize, size, k_.index(0), k_.index(size)};
  (depth == Depth::time ? rows : columns).perWord = tile_.termsPerWord;
  if (depth == Depth::size && times.size % tile_.termsPerWord != 0) {
    // A padding position completes the last pair. Its weight of zero multiplies its dot products,
    // which must therefore be finite.
    rows.end = rows.end + (rows.end & 1);
    rows.mayPassEnd = true;
  }
  Matrix packed = to;
  if (to.columnStride != 1) {
    std::swap(rows, columns);
    packed = to.transposed();
  }
  pack(k_, ofHead, k_.kernel.input(operand), rows, columns,
       [&](Val row, Val column, Val vector) { k_.store(packed.at(row, column), vector); });
}

void AttentionTiles::store(mlir::Value result, Val batch, Val head, const Blocks& times, Val time,
                           const Matrix& from, llvm::function_ref<Val(Val)> factor) {
  const Store* store = k_.kernel.storeOf(result);
  if (!store)
    return;
  const int64_t size = ir::shapeOf(result)[kSize];
  k_.forRange(0, times.length(time), 1, [&](Val row) {
    const Evaluator line = Evaluator(k_).at({batch, time + row, head});
    const Val scale = factor(row);
    k_.forVectors(k_.index(0), k_.index(size), size, [&](Val column, Mask mask) {
      // Adding 0 hides the sign of a zero, which depends on how many surplus terms a sum took.
      line.along(kSize, column, mask)
          .storeReal(*store, fma(k_.load(from.at(row, column)), scale, 0));
    });
  });
}

void AttentionTiles::expect(mlir::Value tensor, Val batch, Val head, Val time) {
  const Footprint tile = {Evaluator(k_).at({batch, time, head}),
                          {kTime, kSize},
                          {tilesOf(ir::shapeOf(tensor)[kTime]).block, ir::shapeOf(tensor)[kSize]}};
  if (const Store* store = k_.kernel.storeOf(tensor))
    upcoming_.pushStore(tile, *store);
  if (const mlir::Value input = k_.kernel.input(tensor))
    upcoming_.pushLoads(tile, input);
}

Val AttentionTiles::keysSeenBy(const TilePlace& place, Val count) {
  const Val existing = keys.length(place.key);
  if (!problem_.causal)
    return existing;
  const Val seen = atMost(existing, count + leadOf(place));
  return place.past ? atLeast(seen, 0) : seen;
}

void AttentionTiles::forPanels(int64_t size, llvm::function_ref<void(Val, Tile)> body) {
  const int64_t vectors = llvm::divideCeilSigned(size, k_.lanes);
  const int64_t rest = vectors % tile_.vectors;
  const int64_t whole = (vectors - rest) * k_.lanes;
  k_.forRange(0, whole, tile_.vectors * k_.lanes, [&](Val column) { body(column, tile_); });
  if (rest > 0)
    body(k_.index(whole), {tile_.rows, rest, tile_.termsPerWord});
}

Tile AttentionTiles::tileOfScores() const {
  return problem_.queries > k_.target.lanes ? tile_ : Tile{tile_.rows, 1, tile_.termsPerWord};
}

void AttentionTiles::computeDots(const Matrix& dots, const Matrix& byKey, const Matrix& byQueryT,
                                 int64_t size, const TilePlace& place, double factor) {
  const int64_t width = tileOfScores().vectors * k_.lanes;
  const Val accumulates = Num(0).as(k_, k_.getI1Type());
  k_.forRange(0, queries.length(place.query), width, [&](Val column) {
    const Matrix right = byQueryT.from(0, column);
    k_.forRange(0, keysSeenBy(place, column + width), tile_.rows, [&](Val row) {
      const Matrix target = dots.from(row, column);
      multiplyTile(k_, tileOfScores(), target, byKey.from(row, 0), right, size, accumulates,
                   upcoming_, factor);
    });
  });
}

void AttentionTiles::addToQueries(const Matrix& sums, const Weights& weights, const Matrix& byKey,
                                  int64_t size, const TilePlace& place) {
  const Val accumulates = followsKeys(place);
  forPanels(size, [&](Val column, Tile tile) {
    const Matrix right = byKey.from(0, column);
    k_.forRange(0, queries.length(place.query), tile.rows, [&](Val row) {
      const Val terms = keysSeenBy(place, row + tile.rows);
      const Matrix target = sums.from(row, column);
      multiplyTile(k_, tile, target, weights.overKeys->transposed().from(row, 0), right, terms,
                   accumulates, upcoming_);
    });
  });
}

void AttentionTiles::addToKeys(const Matrix& sums, const Weights& weights, const Matrix& byQuery,
                               int64_t size, const TilePlace& place) {
  const Val accumulates = Num(1).as(k_, k_.getI1Type());
  const Val count = queries.length(place.query);
  forPanels(size, [&](Val column, Tile tile) {
    k_.forRange(0, keys.length(place.key), tile.rows, [&](Val row) {
      const Val first = problem_.causal ? atLeast(row + (place.key - place.query), 0) : k_.index(0);
      const Val terms = count - first;
      const Matrix target = sums.from(row, column);
      const Val word = first / tile.termsPerWord;
      const Matrix left = weights.overQueries->from(row, word);
      multiplyTile(k_, tile, target, left, byQuery.from(word, column), terms, accumulates,
                   upcoming_);
    });
  });
}

void AttentionTiles::computeScores(const Matrix& scores, const Matrix& byKey,
                                   const Matrix& byQueryT, const TilePlace& place,
                                   const std::optional<Matrix>& slopes) {
  computeDots(scores, byKey, byQueryT, problem_.size, place, problem_.scale);
  if (problem_.softcap > 0)
    k_.withLanes(tileOfScores().vectors * k_.lanes, [&] {
      k_.forRange(0, queries.length(place.query), k_.lanes, [&](Val column) {
        k_.forRange(0, rowsOfStrip(place, column), 1, [&](Val row) {
          const Val squashed = squash(problem_, k_.load(scores.at(row, column)));
          k_.store(scores.at(row, column), squashed * problem_.softcap);
          if (slopes)
            k_.store(slopes->at(row, column), fma(-squashed, squashed, 1));
        });
      });
    });
  auto adjust = [&](mlir::Value operand, llvm::function_ref<Val(Val score, Val element)> rule) {
    if (!operand)
      return;
    const Range rows = rangeOf(kScoreKey, keys, place.key);
    const Range columns = rangeOf(kScoreQuery, queries, place.query);
    pack(k_, Evaluator(k_).at({place.batch, place.head}), k_.kernel.input(operand), rows, columns,
         [&](Val row, Val column, Val element) {
           const Pointer score = scores.at(row, column);
           k_.store(score, rule(k_.load(score), element));
         });
  };
  adjust(problem_.bias, [](Val score, Val bias) { return score + bias; });
  adjust(problem_.mask, [](Val score, Val seen) { return select(seen != 0, score, -HUGE_VAL); });
}

Val AttentionTiles::rowsOfStrip(const TilePlace& place, Val column) {
  return (keysSeenBy(place, column + k_.lanes) + (kKeysPerDraw - 1)) & -kKeysPerDraw;
}

void AttentionTiles::hideBeyondWindow(const Matrix& scores, const TilePlace& place,
                                      const Strip& strip) {
  // The row of the first lane's own key.
  const Val own = strip.column + leadOf(place);
  auto hide = [&](Num begin, Num end) {
    k_.forRange(begin, end, 1, [&](Val row) {
      const Val behind = k_.ramp(own - row, 1, k_.getI32Type());
      const Val isNear = atLeast(behind, -behind) < problem_.window;
      const Pointer score = scores.at(row, strip.column);
      k_.store(score, select(isNear, k_.load(score), -HUGE_VAL));
    });
  };
  hide(0, atMost(own + (k_.lanes - problem_.window), strip.rows));
  if (!problem_.causal)
    hide(atLeast(own + problem_.window, 0), strip.rows);
}

void AttentionTiles::forStrips(const Matrix& scores, const TilePlace& place,
                               llvm::ArrayRef<Weights> outputs,
                               llvm::function_ref<void(const Strip&)> body) {
  const mlir::Type i32 = k_.getI32Type();
  const Val existing = keys.length(place.key);
  k_.withLanes(tileOfScores().vectors * k_.lanes, [&] {
    k_.forRange(0, queries.length(place.query), k_.lanes, [&](Val column) {
      const Val rows = rowsOfStrip(place, column);
      Val seen = k_.ramp(existing, 0, i32);
      if (problem_.causal)
        seen = atMost(seen, k_.ramp(column + 1 + leadOf(place), 1, i32));
      k_.forRange(keysSeenBy(place, column + 1), rows, 1, [&](Val row) {
        const Pointer score = scores.at(row, column);
        const Val isSeen = k_.ramp(row, 0, i32) < seen;
        k_.store(score, select(isSeen, k_.load(score), -HUGE_VAL));
      });
      if (problem_.window > 0)
        hideBeyondWindow(scores, place, {column, rows});
      body({column, rows});
      if (problem_.causal)
        k_.forRange(rows, existing, 2, [&](Val row) {
          const Val zero = k_.constant(0);
          for (const Weights& output : outputs)
            storeWeights(output, row, column, {zero, zero});
        });
    });
  });
}

void AttentionTiles::storeWeights(const Weights& to, Val row, Val column,
                                  const std::array<Val, 2>& rows) {
  const mlir::Type element = ir::elementOf(problem_.q);
  Vals narrow;
  for (auto [i, weights] : llvm::enumerate(rows)) {
    if (to.unrounded)
      k_.store(to.unrounded->at(row + i, column), weights);
    narrow.push_back(narrowTo(k_, weights, element));
    if (!takesPairs() && to.overKeys)
      k_.store(to.overKeys->at(row + i, column), widen(narrow.back(), element));
    else if (to.overQueries)
      k_.store(to.overQueries->at(row + i, column / 2), pairNeighbours(narrow.back()));
  }
  if (takesPairs() && to.overKeys)
    k_.store(to.overKeys->at(row / 2, column), pairUp(narrow[0], narrow[1]));
}

Vals AttentionTiles::foldKeys(const TilePlace& place, const Strip& strip,
                              llvm::ArrayRef<Weights> outputs, const Vals& initial, RowRule rule) {
  auto twoRows = [&](Val row, Vals& carried, Keep first, Keep second) {
    const Vals upper = rule(row, carried, first);
    const Vals lower = rule(row + 1, carried, second);
    for (auto [output, a, b] : llvm::zip_equal(outputs, upper, lower))
      storeWeights(output, row, strip.column, {a, b});
  };
  const double dropout = problem_.dropout;
  if (dropout == 0)
    return k_.fold(0, strip.rows, 2, initial, [&](Val row, Vals carried) {
      twoRows(row, carried, std::identity(), std::identity());
      return carried;
    });

  const mlir::Type i32 = k_.getI32Type();
  const Val head = place.batch * problem_.allHeads + firstHead_ + place.head;
  const Val counter = k_.ramp(head * problem_.queries + place.query + strip.column, 1, i32);
  const Words key = {k_.splat(key_[0]), k_.splat(key_[1])};
  auto keepBy = [&](Val bits) {
    const Val kept = bits >= std::round(65536 * dropout);
    return [=](Val x) { return select(kept, x * (1 / (1 - dropout)), 0); };
  };
  return k_.fold(0, strip.rows, kKeysPerDraw, initial, [&](Val first, Vals carried) {
    const Words draw =
        threefry(key, {counter, k_.ramp((place.key + first) / kKeysPerDraw, 0, i32)});
    for (auto [i, bits] : llvm::enumerate(draw)) {
      const auto low = keepBy(bits & 0xFFFF);
      twoRows(first + 2 * i, carried, low, keepBy(bits >> 16));
    }
    return carried;
  });
}

} // namespace ingot::codegen::cpu
