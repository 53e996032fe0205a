// Attention with an online softmax. A task takes a stretch of one head's queries through the keys,
// tile by tile, rescaling each query's sums whenever its greatest score grows.

#include "codegen/cpu/attention.h"
#include "codegen/cpu/emitters.h"
#include "codegen/cpu/vector_math.h"

#include <cmath>

namespace ingot::codegen::cpu {
namespace {

/// The tiles of queries that share each packed tile of keys and values, at most.
constexpr int64_t kStretchTiles = 4;
/// Under a causal mask stretches differ in their work, so each core should get several.
constexpr int64_t kTasksPerCore = 4;

int64_t stretchTiles(const AttentionProblem& problem, const Blocks& queries, const Target& target) {
  const int64_t share =
      problem.batch * problem.heads * queries.count() / (kTasksPerCore * target.cores);
  return std::clamp<int64_t>(share, 1, std::min(kStretchTiles, queries.count()));
}

class Forward {
  using Depth = AttentionTiles::Depth;

public:
  Forward(KernelBuilder& k, ir::AttentionOp op)
      : k_(k), op_(op), problem_(op), tiles_(k, problem_),
        stretch_(stretchTiles(problem_, tiles_.queries, k.target)),
        stretches_{problem_.queries, stretch_ * tiles_.queries.block},
        queriesT_(tiles_.allocate(stretch_, tiles_.words(problem_.size), tiles_.queries.block)),
        outputs_(tiles_.allocate(stretch_, tiles_.queries.block, problem_.valueSize)),
        greatest_(tiles_.allocate(stretch_, tiles_.queries.block)),
        totals_(tiles_.allocate(stretch_, tiles_.queries.block)),
        keys_(tiles_.allocate(tiles_.keys.block, tiles_.words(problem_.size))),
        values_(tiles_.allocate(tiles_.words(tiles_.keys.block), problem_.valueSize)),
        scores_(tiles_.allocate(tiles_.keys.block, tiles_.queries.block)),
        factors_(tiles_.allocate(1, tiles_.queries.block)),
        weights_(tiles_.allocateWeights(scores_, /*overKeys=*/true, /*overQueries=*/false)) {}

  int64_t run() {
    const Task task = taskAt(k_.task());
    tiles_.forTiles(task.begin, task.end, [&](Val tile, Val query) {
      tiles_.load(problem_.q, task.batch, task.head, tiles_.queries, query,
                  queriesT_[tile].transposed(), Depth::size);
      tiles_.startSums(outputs_[tile]);
      k_.forRange(0, tiles_.queries.block, k_.lanes, [&](Val column) {
        k_.store(greatest_.at(tile, column), k_.constant(-HUGE_VAL));
        k_.store(totals_.at(tile, column), k_.constant(0));
      });
    });
    expectWhatFollows(task);
    const Val past = pastOf(k_, problem_, task.batch);
    const Val endKey = endKeyOf(problem_, task.end, past);
    k_.forRange(firstKeyOf(problem_, task.begin, past), endKey, tiles_.keys.block, [&](Val key) {
      tiles_.unlessMasked({task.batch, task.head, task.begin, key}, task.end, [&] {
        tiles_.load(problem_.k, task.batch, task.group, tiles_.keys, key, keys_, Depth::size);
        tiles_.load(problem_.v, task.batch, task.group, tiles_.keys, key, values_, Depth::time);
        const Val nextKey = key + tiles_.keys.block;
        k_.when(nextKey < endKey, [&] { expectKeys(task, nextKey); });
        tiles_.forTiles(task.begin, task.end, [&](Val tile, Val query) {
          const TilePlace place = {task.batch, task.head, query, key, past};
          k_.when(tiles_.isVisible(place), [&] {
            tiles_.unlessMasked(place, tiles_.queries.end(query), [&] { addTile(tile, place); });
          });
        });
      });
    });
    tiles_.forTiles(task.begin, task.end,
                    [&](Val tile, Val query) { finish(tile, {task.batch, task.head, query, {}}); });
    return problem_.batch * problem_.heads * stretches_.count();
  }

private:
  /// The queries [begin, end) of one head, and the key head that serves it.
  struct Task {
    Val batch, head, group, begin, end;
  };

  Task taskAt(Val number) {
    const Vals place = k_.unflatten(number, {problem_.batch, problem_.heads, stretches_.count()});
    const Val group = place[1] / (problem_.heads / problem_.groups);
    // The last queries see the most keys. They go first, so that a launch ends on short tasks.
    const Val begin = stretches_.begin(k_.index(stretches_.count() - 1) - place[2]);
    return {place[0], place[1], group, begin, stretches_.end(begin)};
  }

  void expectKeys(const Task& task, Val key) {
    for (const mlir::Value operand : {problem_.v, problem_.k})
      tiles_.expect(operand, task.batch, task.group, key);
  }

  /// Prefetches the task's results and the first operands of the next task, which this thread is
  /// likely to run.
  void expectWhatFollows(const Task& task) {
    const Task next = taskAt(k_.task() + 1);
    auto expectStretch = [&](mlir::Value tensor, const Task& of) {
      tiles_.forTiles(of.begin, of.end,
                      [&](Val, Val query) { tiles_.expect(tensor, of.batch, of.head, query); });
    };
    tiles_.expectNothing();
    expectKeys(next, firstKeyOf(problem_, next.begin, {}));
    expectStretch(problem_.q, next);
    expectStretch(op_.getOut(), task);
  }

  void addTile(Val tile, const TilePlace& place) {
    tiles_.computeScores(scores_, keys_, queriesT_[tile], place);
    tiles_.forStrips(scores_, place, weights_,
                     [&](const AttentionTiles::Strip& strip) { exponentiate(tile, place, strip); });
    k_.when(tiles_.followsKeys(place), [&] {
      k_.forRange(0, tiles_.queries.length(place.query), 1, [&](Val row) {
        const Val rescale = k_.load(factors_.at(0, row), 0);
        k_.forRange(0, problem_.valueSize, k_.lanes, [&](Val column) {
          const Pointer output = outputs_[tile].at(row, column);
          k_.store(output, k_.load(output) * rescale);
        });
      });
    });
    tiles_.addToQueries(outputs_[tile], weights_, values_, problem_.valueSize, place);
  }

  /// Turns a strip's scores into weights relative to each query's greatest score so far.
  void exponentiate(Val tile, const TilePlace& place, const AttentionTiles::Strip& strip) {
    const Pointer greatestAt = greatest_.at(tile, strip.column);
    const Pointer totalAt = totals_.at(tile, strip.column);
    const Val before = k_.load(greatestAt);
    const Val greatest = k_.fold(0, strip.rows, 2, {before}, [&](Val row, const Vals& soFar) {
                             const Val first = k_.load(scores_.at(row, strip.column));
                             const Val both =
                                 atLeast(first, k_.load(scores_.at(row + 1, strip.column)));
                             return Vals{atLeast(soFar[0], both)};
                           }).front();
    // While a query has seen no key, any finite shift gives weights of zero.
    const Val shift = select(greatest > -HUGE_VAL, greatest, 0);
    const Val rescale = softmaxExp(before - shift);
    k_.store(greatestAt, greatest);
    k_.store(factors_.at(0, strip.column), rescale);
    auto weigh = [&](Val row, Vals& total, AttentionTiles::Keep keep) {
      const Val weight = softmaxExp(k_.load(scores_.at(row, strip.column)) - shift);
      total[0] = total[0] + weight;
      return Vals{keep(weight)};
    };
    k_.store(totalAt,
             tiles_.foldKeys(place, strip, weights_, {k_.load(totalAt) * rescale}, weigh)[0]);
  }

  void finish(Val tile, const TilePlace& place) {
    k_.forRange(0, tiles_.queries.length(place.query), k_.lanes, [&](Val column) {
      const Val total = k_.load(totals_.at(tile, column));
      const Val sawKeys = total != 0;
      k_.store(factors_.at(0, column), select(sawKeys, k_.constant(1) / total, 0));
      const Val query = place.query + column;
      const Mask mask = k_.firstLanes(k_.index(problem_.queries) - query);
      Evaluator point = Evaluator(k_).at({place.batch, place.head, query}).along(2, query, mask);
      if (const Store* lse = k_.kernel.storeOf(op_.getLse()))
        point.storeReal(*lse, select(sawKeys, log(total), HUGE_VAL));
      if (const Store* maximum = k_.kernel.storeOf(op_.getMaximum()))
        point.storeReal(*maximum, select(sawKeys, k_.load(greatest_.at(tile, column)), 0));
    });
    tiles_.store(op_.getOut(), place.batch, place.head, tiles_.queries, place.query, outputs_[tile],
                 [&](Val row) { return k_.load(factors_.at(0, row), 0); });
  }

  KernelBuilder& k_;
  ir::AttentionOp op_;
  AttentionProblem problem_;
  AttentionTiles tiles_;
  int64_t stretch_;
  Blocks stretches_;
  /// For each tile of the stretch: [size][queries], [queries][valueSize].
  AttentionTiles::Stack queriesT_, outputs_;
  /// [tile][queries]
  Matrix greatest_, totals_;
  /// [keys][size], [keys][valueSize], [keys][queries], and what multiplies each query's output.
  Matrix keys_, values_, scores_, factors_;
  AttentionTiles::Weights weights_;
};

} // namespace

int64_t emitAttentionForward(KernelBuilder& k) {
  auto op = mlir::cast<ir::AttentionOp>(k.kernel.anchor);
  if (const AttentionProblem problem(op); problem.queries == 1 && problem.dropout == 0)
    return emitOneQueryAttention(k);
  return Forward(k, op).run();
}

} // namespace ingot::codegen::cpu
