// The gradients of attention. A task takes one key head of one sequence with all the query heads
// that share it, so it alone adds to those keys' and values' gradients, in a fixed order, and each
// tile of scores is computed once for all three gradients.

#include "codegen/cpu/attention.h"
#include "codegen/cpu/emitters.h"
#include "codegen/cpu/vector_math.h"

namespace ingot::codegen::cpu {
namespace {

class Backward {
public:
  Backward(KernelBuilder& k, ir::AttentionGradOp op)
      : k_(k), op_(op), problem_(op), tiles_(k, problem_),
        paddedKeys_(llvm::alignTo(problem_.keys, tiles_.tileKeys)),
        queriesT_(tiles_.allocatePerTile(problem_.size, tiles_.tileQueries)),
        dOutT_(tiles_.allocatePerTile(problem_.valueSize, tiles_.tileQueries)),
        dQueriesT_(tiles_.allocatePerTile(problem_.size, tiles_.tileQueries)),
        queries_(tiles_.allocatePerTile(tiles_.tileQueries, problem_.size)),
        dOut_(tiles_.allocatePerTile(tiles_.tileQueries, problem_.valueSize)),
        lse_(tiles_.allocatePerTile(1, tiles_.tileQueries)),
        delta_(tiles_.allocatePerTile(1, tiles_.tileQueries)),
        keys_(tiles_.allocate(tiles_.tileKeys, problem_.size)),
        values_(tiles_.allocate(tiles_.tileKeys, problem_.valueSize)),
        weights_(tiles_.allocate(tiles_.tileKeys, tiles_.tileQueries)),
        dScores_(tiles_.allocate(tiles_.tileKeys, tiles_.tileQueries)),
        dKeys_(tiles_.allocate(paddedKeys_, problem_.size)),
        dValues_(tiles_.allocate(paddedKeys_, problem_.valueSize)),
        dBias_(k.kernel.storeOf(op.getDBias())) {}

  int64_t run() {
    const ir::Dims tasks = {problem_.batch, problem_.groups};
    const Vals task = k_.unflatten(k_.task(), tasks);
    batch_ = task[0];
    group_ = task[1];
    tiles_.fill(dKeys_, paddedKeys_, 0);
    tiles_.fill(dValues_, paddedKeys_, 0);
    const int64_t sharing = problem_.heads / problem_.groups;
    k_.forRange(0, sharing, 1, [&](Val member) {
      k_.forRange(0, problem_.queries, tiles_.stretches.block,
                  [&](Val begin) { addStretch(group_ * sharing + member, begin); });
    });
    storeForKeys(op_.getDK(), dKeys_);
    storeForKeys(op_.getDV(), dValues_);
    return ir::product(tasks);
  }

private:
  void addStretch(Val head, Val begin) {
    tiles_.forTiles(begin, [&](Val tile, Val query) { loadQueries(tile, head, query); });
    // The bias's gradient needs its zeros too, so with one no tile is skipped.
    tiles_.forKeyTiles(begin, !dBias_, [&](Val key) {
      tiles_.load(problem_.k, batch_, group_, key, tiles_.tileKeys, keys_);
      tiles_.load(problem_.v, batch_, group_, key, tiles_.tileKeys, values_);
      tiles_.forTiles(begin, [&](Val tile, Val query) {
        const TilePlace place = {batch_, head, query, key};
        if (dBias_)
          addTile(tile, place);
        else
          tiles_.unlessHidden(place, [&] { addTile(tile, place); });
      });
    });
    tiles_.forTiles(begin, [&](Val tile, Val query) {
      tiles_.storeTransposed(op_.getDQ(), {batch_, head, query, {}}, dQueriesT_[tile],
                             [&](Val) { return k_.constant(problem_.scale); });
    });
  }

  Mask existingQueries(Val first) { return k_.firstLanes(k_.index(problem_.queries) - first); }

  void loadQueries(Val tile, Val head, Val query) {
    const int64_t count = tiles_.tileQueries;
    tiles_.load(problem_.q, batch_, head, query, count, queries_[tile], problem_.scale);
    tiles_.load(problem_.q, batch_, head, query, count, queriesT_[tile].transposed(),
                problem_.scale);
    tiles_.load(op_.getDOut(), batch_, head, query, count, dOut_[tile]);
    tiles_.load(op_.getDOut(), batch_, head, query, count, dOutT_[tile].transposed());
    tiles_.fill(dQueriesT_[tile], dQueriesT_.rows, 0);
    k_.forRange(0, count, k_.lanes, [&](Val column) {
      const Val first = query + column;
      Evaluator point =
          Evaluator(k_).at({batch_, first, head}).along(1, first, existingQueries(first));
      k_.store(lse_[tile].at(0, column), point[k_.kernel.input(op_.getLse())]);
      k_.store(delta_[tile].at(0, column), point[k_.kernel.input(op_.getDelta())]);
    });
  }

  void addTile(Val tile, const TilePlace& place) {
    const int64_t keys = tiles_.tileKeys;
    const int64_t queries = tiles_.tileQueries;
    tiles_.computeScores(weights_, keys_, queriesT_[tile], place);
    multiply(k_, dScores_, values_, dOutT_[tile], keys, queries, problem_.valueSize, false);
    k_.forRange(0, queries, k_.lanes,
                [&](Val column) { differentiateSoftmax(tile, place, column); });
    multiply(k_, dValues_.from(place.key, 0), weights_, dOut_[tile], keys,
             tiles_.padded(problem_.valueSize), queries, true);
    multiply(k_, dKeys_.from(place.key, 0), dScores_, queries_[tile], keys,
             tiles_.padded(problem_.size), queries, true);
    multiply(k_, dQueriesT_[tile], keys_.transposed(), dScores_, problem_.size, queries, keys,
             true);
    if (dBias_)
      storeBiasGradient(place);
  }

  /// From the scores and the weights' gradient to the weights and the scores' gradient.
  void differentiateSoftmax(Val tile, const TilePlace& place, Val column) {
    const AttentionTiles::Lanes lanes = tiles_.lanesAt(place, column);
    const Val lse = k_.load(lse_[tile].at(0, column));
    const Val delta = k_.load(delta_[tile].at(0, column));
    tiles_.foldKeys(place, lanes, lse, [&](Val row, Val unused, AttentionTiles::Keep keep) {
      const Pointer weight = weights_.at(row, column);
      const Pointer dScore = dScores_.at(row, column);
      const Val visible = tiles_.isVisible(lanes, row);
      const Val probability = select(visible, exp(k_.load(weight) - lse), 0);
      k_.store(weight, keep(probability));
      k_.store(dScore, probability * (keep(k_.load(dScore)) - delta));
      return unused;
    });
  }

  void storeBiasGradient(const TilePlace& place) {
    const Val end = atMost(place.key + tiles_.tileKeys, problem_.keys);
    k_.forRange(0, tiles_.tileQueries, k_.lanes, [&](Val column) {
      const Val first = place.query + column;
      const Mask mask = existingQueries(first);
      k_.forRange(place.key, end, 1, [&](Val key) {
        Evaluator(k_)
            .at({place.batch, place.head, first, key})
            .along(2, first, mask)
            .storeReal(*dBias_, k_.load(dScores_.at(key - place.key, column)));
      });
    });
  }

  void storeForKeys(mlir::Value result, const Matrix& from) {
    const Store* store = k_.kernel.storeOf(result);
    if (!store)
      return;
    const int64_t size = ir::shapeOf(result).back();
    k_.forRange(0, problem_.keys, 1, [&](Val key) {
      const Evaluator row = Evaluator(k_).at({batch_, key, group_});
      k_.forVectors(k_.index(0), k_.index(size), size, [&](Val column, Mask mask) {
        row.along(3, column, mask).storeReal(*store, k_.load(from.at(key, column)));
      });
    });
  }

  KernelBuilder& k_;
  ir::AttentionGradOp op_;
  AttentionProblem problem_;
  AttentionTiles tiles_;
  int64_t paddedKeys_;
  /// For each tile of queries: [size][queries] with a T, else [queries][size], and [queries].
  AttentionTiles::PerTile queriesT_, dOutT_, dQueriesT_, queries_, dOut_, lse_, delta_;
  /// One tile's: [keys][size], [keys][valueSize], and [keys][queries] twice.
  Matrix keys_, values_, weights_, dScores_;
  /// For all keys.
  Matrix dKeys_, dValues_;
  const Store* dBias_;
  Val batch_, group_;
};

} // namespace

int64_t emitAttentionBackward(KernelBuilder& k) {
  return Backward(k, mlir::cast<ir::AttentionGradOp>(k.kernel.anchor)).run();
}

} // namespace ingot::codegen::cpu
