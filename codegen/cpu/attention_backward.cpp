// The gradients of attention. A task takes one key head of one sequence with all the query heads
// that share it, so it alone adds to those keys' and values' gradients, in a fixed order, and each
// tile of scores is computed once for all three gradients.
//
// Where that leaves cores idle, n tasks share a head: each owns every nth tile of queries and of
// keys. Both owners of a tile of scores then compute it, and every sum keeps its order.

#include "codegen/cpu/attention.h"
#include "codegen/cpu/emitters.h"
#include "codegen/cpu/vector_math.h"

#include <cmath>

namespace ingot::codegen::cpu {
namespace {

/// The tiles of queries that share each packed tile of keys and values, and with it stay in L2.
constexpr int64_t kStretchTiles = 2;

// The time that a tile takes, in units of one matrix product.
constexpr double kScoresCost = 2.5;
constexpr double kQueriesCost = 1;
constexpr double kKeysCost = 2;

/// The number of tasks to a head with the least estimated time.
int64_t chooseOwners(int64_t heads, int64_t tiles, int64_t cores) {
  auto time = [&](int64_t owners) {
    const double share =
        static_cast<double>(llvm::divideCeil(tiles, owners)) / static_cast<double>(tiles);
    const double task = share * ((2 - share) * kScoresCost + kQueriesCost + kKeysCost);
    return task * static_cast<double>(llvm::divideCeil(heads * owners, cores));
  };
  int64_t best = 1;
  for (int64_t owners = 2; owners <= std::min(tiles, cores); ++owners)
    if (time(owners) < time(best))
      best = owners;
  return best;
}

class Backward {
  using Depth = AttentionTiles::Depth;

public:
  Backward(KernelBuilder& k, ir::AttentionGradOp op)
      : k_(k), op_(op), problem_(op), tiles_(k, problem_),
        owners_(chooseOwners(problem_.batch * problem_.groups,
                             std::min(tiles_.queries.count(), tiles_.keys.count()),
                             k.target.cores)),
        stretch_(owners_ > 1 ? 1 : std::min(kStretchTiles, tiles_.queries.count())),
        ownKeyTiles_(llvm::divideCeilSigned(tiles_.keys.count(), owners_)),
        stretches_{problem_.queries, stretch_ * tiles_.queries.block},
        queriesT_(tiles_.allocate(stretch_, tiles_.words(problem_.size), tiles_.queries.block)),
        dOutT_(tiles_.allocate(stretch_, tiles_.words(problem_.valueSize), tiles_.queries.block)),
        queries_(tiles_.allocate(stretch_, tiles_.words(tiles_.queries.block), problem_.size)),
        dOut_(tiles_.allocate(stretch_, tiles_.words(tiles_.queries.block), problem_.valueSize)),
        dQueries_(tiles_.allocate(stretch_, tiles_.queries.block, problem_.size)),
        lse_(tiles_.allocate(stretch_, tiles_.queries.block)),
        maximum_(tiles_.allocate(stretch_, tiles_.queries.block)),
        delta_(tiles_.allocate(stretch_, tiles_.queries.block)),
        keys_(tiles_.allocate(tiles_.keys.block, tiles_.words(problem_.size))),
        keysOverTime_(tiles_.takesPairs()
                          ? tiles_.allocate(tiles_.words(tiles_.keys.block), problem_.size)
                          : keys_),
        values_(tiles_.allocate(tiles_.keys.block, tiles_.words(problem_.valueSize))),
        scores_(tiles_.allocate(tiles_.keys.block, tiles_.queries.block)),
        dWeights_(tiles_.allocate(tiles_.keys.block, tiles_.queries.block)),
        weights_(tiles_.allocateWeights(scores_, /*overKeys=*/false, /*overQueries=*/true)),
        dScores_(tiles_.allocateWeights(dWeights_, /*overKeys=*/true, /*overQueries=*/true)),
        dKeys_(tiles_.allocate(ownKeyTiles_, tiles_.keys.block, problem_.size)),
        dValues_(tiles_.allocate(ownKeyTiles_, tiles_.keys.block, problem_.valueSize)),
        dBias_(k.kernel.storeOf(op.getDBias())) {
    if (dBias_)
      dBiases_.unrounded = tiles_.allocate(tiles_.keys.block, tiles_.queries.block);
    if (problem_.softcap > 0)
      slopes_ = tiles_.allocate(tiles_.keys.block, tiles_.queries.block);
  }

  int64_t run() {
    owner_ = k_.task() % owners_;
    for (const AttentionTiles::Stack& sums : {dKeys_, dValues_})
      tiles_.clear(sums.first, 0, ownKeyTiles_ * sums.rows);
    const int64_t count = problem_.heads / problem_.groups * stretches_.count();
    const Val first = k_.task() / owners_ * count;
    k_.forRange(0, count, 1, [&](Val number) {
      addStretch(stretchAt(first + number), stretchAt(first + number + 1), number == count - 1);
    });
    return problem_.batch * problem_.groups * owners_;
  }

private:
  /// The queries [begin, end) of one head, and the key head that serves it.
  struct Stretch {
    Val batch, head, group, begin, end;
  };

  Stretch stretchAt(Val number) {
    const Vals place = k_.unflatten(number, {problem_.batch, problem_.heads, stretches_.count()});
    const Val group = place[1] / (problem_.heads / problem_.groups);
    const Val begin = stretches_.begin(place[2]);
    return {place[0], place[1], group, begin, stretches_.end(begin)};
  }

  Val owns(const Blocks& tiles, Val first) const { return first / tiles.block % owners_ == owner_; }
  /// Where the sums of one of the task's own tiles of keys are.
  Val slotOf(Val key) const { return key / (owners_ * tiles_.keys.block); }

  /// The task's last stretch passes all keys, and completes their gradients.
  void addStretch(const Stretch& stretch, const Stretch& next, Val isLast) {
    const Val ownsQueries = owns(tiles_.queries, stretch.begin);
    tiles_.forTiles(stretch.begin, stretch.end,
                    [&](Val tile, Val query) { loadQueries(stretch, tile, query); });
    tiles_.expectNothing();
    expectKeys(next, {problem_.v, problem_.k}, firstKeyOf(problem_, next.begin, {}));
    expectQueries(next, {op_.getDOut(), problem_.q});
    expectQueries(stretch, {op_.getDQ()});

    // The bias's gradient needs its zeros too.
    const Val endKey = dBias_ ? k_.index(problem_.keys) : endKeyOf(problem_, stretch.end, {});
    const Val firstKey =
        dBias_ ? k_.index(0) : select(isLast, k_.index(0), firstKeyOf(problem_, stretch.begin, {}));
    k_.forRange(firstKey, endKey, tiles_.keys.block, [&](Val key) {
      const Val ownsKeys = owns(tiles_.keys, key);
      k_.when(ownsQueries | ownsKeys, [&] {
        const Val nextKey = key + select(ownsQueries, k_.index(1), owners_) * tiles_.keys.block;
        k_.when(nextKey < endKey, [&] { expectKeys(stretch, {problem_.v, problem_.k}, nextKey); });
        const Val completes = isLast & ownsKeys;
        k_.when(completes, [&] { expectKeys(stretch, {op_.getDV(), op_.getDK()}, key); });
        unlessMasked({stretch.batch, stretch.head, stretch.begin, key}, stretch.end,
                     [&] { addKeys(stretch, key, ownsQueries); });
        k_.when(completes, [&] { storeKeyGradients(stretch, key); });
      });
    });
    k_.when(ownsQueries, [&] {
      tiles_.forTiles(stretch.begin, stretch.end, [&](Val tile, Val query) {
        tiles_.store(op_.getDQ(), stretch.batch, stretch.head, tiles_.queries, query,
                     dQueries_[tile], [&](Val) { return k_.constant(problem_.scale); });
      });
    });
  }

  void expectKeys(const Stretch& of, llvm::ArrayRef<mlir::Value> tensors, Val key) {
    for (const mlir::Value tensor : tensors)
      tiles_.expect(tensor, of.batch, of.group, key);
  }

  void expectQueries(const Stretch& of, llvm::ArrayRef<mlir::Value> tensors) {
    tiles_.forTiles(of.begin, of.end, [&](Val, Val query) {
      for (const mlir::Value tensor : tensors)
        tiles_.expect(tensor, of.batch, of.head, query);
    });
  }

  /// The bias's gradient needs its zeros too.
  void unlessMasked(const TilePlace& place, Val end, llvm::function_ref<void()> body) {
    dBias_ ? body() : tiles_.unlessMasked(place, end, body);
  }

  void addKeys(const Stretch& stretch, Val key, Val ownsQueries) {
    tiles_.load(problem_.k, stretch.batch, stretch.group, tiles_.keys, key, keys_, Depth::size);
    if (tiles_.takesPairs())
      tiles_.load(problem_.k, stretch.batch, stretch.group, tiles_.keys, key, keysOverTime_,
                  Depth::time);
    tiles_.load(problem_.v, stretch.batch, stretch.group, tiles_.keys, key, values_, Depth::size);
    tiles_.forTiles(stretch.begin, stretch.end, [&](Val tile, Val query) {
      const TilePlace place = {stretch.batch, stretch.head, query, key};
      k_.when(tiles_.isVisible(place), [&] {
        unlessMasked(place, tiles_.queries.end(query), [&] { addTile(tile, place, ownsQueries); });
      });
      if (dBias_)
        k_.when(ownsQueries, [&] { storeBiasGradient(place); });
    });
  }

  void storeKeyGradients(const Stretch& stretch, Val key) {
    const Val slot = slotOf(key);
    tiles_.store(op_.getDK(), stretch.batch, stretch.group, tiles_.keys, key, dKeys_[slot],
                 [&](Val) { return k_.constant(problem_.scale); });
    tiles_.store(op_.getDV(), stretch.batch, stretch.group, tiles_.keys, key, dValues_[slot],
                 [&](Val) { return k_.constant(1); });
  }

  /// Runs `body` for each vector of the queries in the tile from `query` on.
  void forQueries(Val query, llvm::function_ref<void(Val column, Val first, Mask mask)> body) {
    k_.forRange(0, tiles_.queries.length(query), k_.lanes, [&](Val column) {
      const Val first = query + column;
      body(column, first, k_.firstLanes(k_.index(problem_.queries) - first));
    });
  }

  void loadQueries(const Stretch& stretch, Val tile, Val query) {
    auto load = [&](mlir::Value operand, const Matrix& to, const Matrix& toT) {
      tiles_.load(operand, stretch.batch, stretch.head, tiles_.queries, query, to, Depth::time);
      tiles_.load(operand, stretch.batch, stretch.head, tiles_.queries, query, toT.transposed(),
                  Depth::size);
    };
    load(problem_.q, queries_[tile], queriesT_[tile]);
    load(op_.getDOut(), dOut_[tile], dOutT_[tile]);
    tiles_.startSums(dQueries_[tile]);
    forQueries(query, [&](Val column, Val first, Mask mask) {
      Evaluator point =
          Evaluator(k_).at({stretch.batch, first, stretch.head}).along(1, first, mask);
      // A surplus query sees no key.
      k_.store(lse_.at(tile, column), select(mask, point[k_.kernel.input(op_.getLse())], HUGE_VAL));
      k_.store(maximum_.at(tile, column), point[k_.kernel.input(op_.getMaximum())]);
      k_.store(delta_.at(tile, column), point[k_.kernel.input(op_.getDelta())]);
    });
  }

  void addTile(Val tile, const TilePlace& place, Val ownsQueries) {
    tiles_.computeScores(scores_, keys_, queriesT_[tile], place, slopes_);
    tiles_.computeDots(dWeights_, values_, dOutT_[tile], problem_.valueSize, place);
    tiles_.forStrips(
        scores_, place, {weights_, dScores_, dBiases_},
        [&](const AttentionTiles::Strip& strip) { differentiateSoftmax(tile, place, strip); });
    k_.when(owns(tiles_.keys, place.key), [&] {
      const Val slot = slotOf(place.key);
      tiles_.addToKeys(dValues_[slot], weights_, dOut_[tile], problem_.valueSize, place);
      tiles_.addToKeys(dKeys_[slot], dScores_, queries_[tile], problem_.size, place);
    });
    k_.when(ownsQueries, [&] {
      tiles_.addToQueries(dQueries_[tile], dScores_, keysOverTime_, problem_.size, place);
    });
  }

  /// Computes the probabilities and the scores' gradient, from the scores and the probabilities'
  /// gradient.
  void differentiateSoftmax(Val tile, const TilePlace& place, const AttentionTiles::Strip& strip) {
    const Val lse = k_.load(lse_.at(tile, strip.column));
    const Val delta = k_.load(delta_.at(tile, strip.column));
    const Val maximum = k_.load(maximum_.at(tile, strip.column));
    auto differentiate = [&](Val row, Vals&, AttentionTiles::Keep keep) {
      const Val probability = softmaxExp(k_.load(scores_.at(row, strip.column)) - maximum - lse);
      const Val dProbability = keep(k_.load(dWeights_.at(row, strip.column)));
      const Val dScore = probability * (dProbability - delta);
      const Val beforeCap = slopes_ ? dScore * k_.load(slopes_->at(row, strip.column)) : dScore;
      return Vals{keep(probability), beforeCap, dScore};
    };
    tiles_.foldKeys(place, strip, {weights_, dScores_, dBiases_}, {}, differentiate);
  }

  void storeBiasGradient(const TilePlace& place) {
    const Val visible = tiles_.isVisible(place);
    const Val keys = tiles_.keys.length(place.key);
    forQueries(place.query, [&](Val column, Val first, Mask) {
      k_.forRange(0, keys, k_.lanes, [&](Val row) {
        // Adding 0 gives a hidden score's zero one sign, whether a strip computed it or cleared it.
        Vals square;
        for (int64_t i = 0; i < k_.lanes; ++i)
          square.push_back(
              select(visible, k_.load(dBiases_.unrounded->at(row + i, column)) + 0, 0));
        k_.transpose(square);
        const Mask mask = k_.firstLanes(keys - row);
        for (int64_t i = 0; i < k_.lanes; ++i)
          k_.when(first + i < problem_.queries, [&] {
            Evaluator(k_)
                .at({place.batch, place.head, first + i})
                .along(3, place.key + row, mask)
                .storeReal(*dBias_, square[i]);
          });
      });
    });
  }

  KernelBuilder& k_;
  ir::AttentionGradOp op_;
  AttentionProblem problem_;
  AttentionTiles tiles_;
  int64_t owners_, stretch_, ownKeyTiles_;
  Blocks stretches_;
  /// For each tile of the stretch: [size][queries] with a T, else [queries][size].
  AttentionTiles::Stack queriesT_, dOutT_, queries_, dOut_, dQueries_;
  /// [tile][queries]
  Matrix lse_, maximum_, delta_;
  /// Scratch for one tile: [keys][size] twice, [keys][valueSize], and [keys][queries] twice.
  Matrix keys_, keysOverTime_, values_, scores_, dWeights_;
  AttentionTiles::Weights weights_, dScores_, dBiases_;
  /// The soft cap's derivative at each score.
  std::optional<Matrix> slopes_;
  /// For each tile of keys that the task owns.
  AttentionTiles::Stack dKeys_, dValues_;
  const Store* dBias_;
  Val owner_;
};

} // namespace

int64_t emitAttentionBackward(KernelBuilder& k) {
  return Backward(k, mlir::cast<ir::AttentionGradOp>(k.kernel.anchor)).run();
}

} // namespace ingot::codegen::cpu
