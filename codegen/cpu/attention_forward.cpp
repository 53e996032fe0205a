// Attention with an online softmax. A task takes a stretch of one head's queries through the keys,
// tile by tile, rescaling each query's sums whenever its greatest score grows.

#include "codegen/cpu/attention.h"
#include "codegen/cpu/emitters.h"
#include "codegen/cpu/vector_math.h"

#include <cmath>

namespace ingot::codegen::cpu {
namespace {

class Forward {
public:
  Forward(KernelBuilder& k, ir::AttentionOp op)
      : k_(k), op_(op), problem_(op), tiles_(k, problem_),
        queries_(tiles_.allocatePerTile(problem_.size, tiles_.tileQueries)),
        outputs_(tiles_.allocatePerTile(problem_.valueSize, tiles_.tileQueries)),
        greatest_(tiles_.allocatePerTile(1, tiles_.tileQueries)),
        totals_(tiles_.allocatePerTile(1, tiles_.tileQueries)),
        keys_(tiles_.allocate(tiles_.tileKeys, problem_.size)),
        values_(tiles_.allocate(tiles_.tileKeys, problem_.valueSize)),
        scores_(tiles_.allocate(tiles_.tileKeys, tiles_.tileQueries)) {}

  int64_t run() {
    const ir::Dims tasks = {problem_.batch, problem_.heads, tiles_.stretches.count()};
    const Vals task = k_.unflatten(k_.task(), tasks);
    const Val batch = task[0];
    const Val head = task[1];
    const Val group = head / (problem_.heads / problem_.groups);
    const Val begin = tiles_.stretches.begin(task[2]);

    tiles_.forTiles(begin, [&](Val tile, Val query) {
      tiles_.load(problem_.q, batch, head, query, tiles_.tileQueries, queries_[tile].transposed(),
                  problem_.scale);
      tiles_.fill(outputs_[tile], outputs_.rows, 0);
      tiles_.fill(greatest_[tile], 1, -HUGE_VAL);
      tiles_.fill(totals_[tile], 1, 0);
    });
    tiles_.forKeyTiles(begin, true, [&](Val key) {
      tiles_.load(problem_.k, batch, group, key, tiles_.tileKeys, keys_);
      tiles_.load(problem_.v, batch, group, key, tiles_.tileKeys, values_);
      tiles_.forTiles(begin, [&](Val tile, Val query) {
        const TilePlace place = {batch, head, query, key};
        tiles_.unlessHidden(place, [&] { addTile(tile, place); });
      });
    });
    tiles_.forTiles(begin, [&](Val tile, Val query) { finish(tile, {batch, head, query, {}}); });
    return ir::product(tasks);
  }

private:
  void addTile(Val tile, const TilePlace& place) {
    tiles_.computeScores(scores_, keys_, queries_[tile], place);
    k_.forRange(0, tiles_.tileQueries, k_.lanes,
                [&](Val column) { exponentiate(tile, place, column); });
    multiply(k_, outputs_[tile], values_.transposed(), scores_, problem_.valueSize,
             tiles_.tileQueries, tiles_.tileKeys, true);
  }

  /// Turns one vector of queries' scores into weights relative to their greatest score so far.
  void exponentiate(Val tile, const TilePlace& place, Val column) {
    const AttentionTiles::Lanes lanes = tiles_.lanesAt(place, column);
    const Pointer greatestAt = greatest_[tile].at(0, column);
    const Pointer totalAt = totals_[tile].at(0, column);
    const Val before = k_.load(greatestAt);
    const Val greatest =
        k_.fold(0, tiles_.tileKeys, 2, {before}, [&](Val row, const Vals& soFar) {
            const Val first = hideLater(lanes, row, column);
            return Vals{atLeast(soFar[0], atLeast(first, hideLater(lanes, row + 1, column)))};
          }).front();
    // While a query has seen no key, any finite shift gives weights of zero.
    const Val shift = select(greatest > -HUGE_VAL, greatest, 0);
    const Val rescale = exp(before - shift);
    const Val total = tiles_.foldKeys(place, lanes, k_.load(totalAt) * rescale,
                                      [&](Val row, Val sum, AttentionTiles::Keep keep) {
                                        const Pointer score = scores_.at(row, column);
                                        const Val weight = exp(k_.load(score) - shift);
                                        k_.store(score, keep(weight));
                                        return sum + weight;
                                      });
    k_.store(greatestAt, greatest);
    k_.store(totalAt, total);
    k_.forRange(0, problem_.valueSize, 1, [&](Val row) {
      const Pointer output = outputs_[tile].at(row, column);
      k_.store(output, k_.load(output) * rescale);
    });
  }

  /// Sets the scores of a key that is padding, or later than a causal query, to -infinity.
  Val hideLater(const AttentionTiles::Lanes& lanes, Val row, Val column) {
    const Pointer at = scores_.at(row, column);
    if (!problem_.causal && problem_.keys % tiles_.tileKeys == 0)
      return k_.load(at);
    const Val visible = tiles_.isVisible(lanes, row);
    const Val score = select(visible, k_.load(at), -HUGE_VAL);
    k_.store(at, score);
    return score;
  }

  void finish(Val tile, const TilePlace& place) {
    tiles_.storeTransposed(op_.getOut(), place, outputs_[tile], [&](Val column) {
      const Val total = k_.load(totals_[tile].at(0, column));
      const Val sawKeys = total != 0;
      return select(sawKeys, k_.constant(1) / total, 0);
    });
    const Store* lse = k_.kernel.storeOf(op_.getLse());
    if (!lse)
      return;
    k_.forRange(0, tiles_.tileQueries, k_.lanes, [&](Val column) {
      const Val total = k_.load(totals_[tile].at(0, column));
      const Val sum = log(total) + k_.load(greatest_[tile].at(0, column));
      const Val query = place.query + column;
      Evaluator(k_)
          .at({place.batch, place.head, query})
          .along(2, query, k_.firstLanes(k_.index(problem_.queries) - query))
          .storeReal(*lse, select(total != 0, sum, HUGE_VAL));
    });
  }

  KernelBuilder& k_;
  ir::AttentionOp op_;
  AttentionProblem problem_;
  AttentionTiles tiles_;
  /// For each tile of queries, all transposed: [size][queries], [valueSize][queries], [queries].
  AttentionTiles::PerTile queries_, outputs_, greatest_, totals_;
  /// [keys][size], [keys][valueSize], [keys][queries]
  Matrix keys_, values_, scores_;
};

} // namespace

int64_t emitAttentionForward(KernelBuilder& k) {
  return Forward(k, mlir::cast<ir::AttentionOp>(k.kernel.anchor)).run();
}

} // namespace ingot::codegen::cpu
