// Attention with one query a head, as in decoding. The lanes run along the keys, and a task takes
// some heads that share their keys and values.
//
// It goes through the same tiles of keys as attention_forward.cpp, and adds in the same order, so a
// query gets the same bits from both.

#include "codegen/cpu/attention.h"
#include "codegen/cpu/emitters.h"
#include "codegen/cpu/transposed_fold.h"
#include "codegen/cpu/vector_math.h"

#include <bit>
#include <cmath>

namespace ingot::codegen::cpu {
namespace {

// The axes of q, k and v, and the last of the bias and the mask.
enum : uint8_t { kBatch, kTime, kHead, kSize, kScoreKey = 3 };

constexpr int64_t kMostHeads = 4;
constexpr int64_t kKeysAhead = 32;

int64_t headsPerTask(const AttentionProblem& problem, const Target& target) {
  int64_t heads = kMostHeads;
  while (heads > 1 && (problem.heads / problem.groups % heads != 0 ||
                       problem.batch * problem.heads / heads < target.cores))
    --heads;
  return heads;
}

class OneQuery {
public:
  OneQuery(KernelBuilder& k, ir::AttentionOp op)
      : k_(k), op_(op), problem_(op), tiles_(keyTilesOf(problem_)),
        heads_(headsPerTask(problem_, k.target)),
        width_(k.lanes *
               std::bit_floor(std::min<uint64_t>(k.target.registers / 2 / heads_,
                                                 llvm::divideCeil(problem_.valueSize, k.lanes)))),
        queries_(allocate(problem_.size)), scores_(allocate(tiles_.block)),
        weights_(allocate(tiles_.block)), outputs_(allocate(problem_.valueSize)), shared_(k) {}

  int64_t run() {
    const Vals task = k_.unflatten(k_.task(), {problem_.batch, problem_.heads / heads_});
    batch_ = task[0];
    firstHead_ = task[1] * heads_;
    shared_ = shared_.at(kBatch, batch_).at(kHead, firstHead_ / (problem_.heads / problem_.groups));
    for (int64_t head = 0; head < heads_; ++head) {
      k_.forVectors(k_.index(0), k_.index(problem_.size), problem_.size, [&](Val i, Mask mask) {
        k_.store(queries_.at(head, i),
                 queryOf(head).along(kSize, i, mask).real(k_.kernel.input(problem_.q)));
      });
      k_.forRange(0, outputs_.rowStride, k_.lanes,
                  [&](Val i) { k_.store(outputs_.at(head, i), k_.constant(0)); });
    }
    past_ = pastOf(k_, problem_, batch_);
    const Val endKey = endKeyOf(problem_, k_.index(1), past_);
    // Each head's greatest score, and then each head's total, equal in all lanes.
    Vals softmax(heads_, k_.constant(-HUGE_VAL));
    softmax.append(heads_, k_.constant(0));
    softmax = k_.fold(firstKeyOf(problem_, k_.index(0), past_), endKey, tiles_.block, softmax,
                      [&](Val key, const Vals& before) {
                        return addTile(key, atMost(endKey - key, tiles_.block), before);
                      });
    for (int64_t head = 0; head < heads_; ++head)
      finish(head, softmax[head], softmax[heads_ + head]);
    return problem_.batch * problem_.heads / heads_;
  }

private:
  Matrix allocate(int64_t columns) {
    const int64_t pitch = llvm::alignTo(columns, width_);
    return {k_.scratch(heads_ * pitch), pitch};
  }

  Evaluator queryOf(int64_t head) const {
    return Evaluator(k_).at({batch_, k_.index(0), firstHead_ + head});
  }

  /// Prefetches a vector's worth of keys of an operand.
  void expect(mlir::Value operand, Val first) {
    const int64_t bytes = ir::shapeOf(operand)[kSize] * ir::bytesOf(ir::elementOf(operand));
    k_.forRange(first, first + k_.lanes, 1, [&](Val key) {
      for (int64_t line = 0; line < bytes; line += kCacheLine)
        shared_.at(kTime, key).prefetch(k_.kernel.input(operand), line);
    });
  }

  /// Each head's scores for the vector of keys from `key` on, of which `count` are seen.
  Vals scoresAt(Val key, Val count) {
    expect(problem_.k, key + kKeysAhead);
    expect(problem_.v, key);
    const auto addTerms = [&](Val first, llvm::ArrayRef<Val> terms, Vals dots) {
      const Matrix factors = queries_.from(0, first);
      for (auto [i, term] : llvm::enumerate(terms))
        for (auto [head, dot] : llvm::enumerate(dots))
          dot = fma(k_.load(factors.at(head, i), 0), term, dot);
      return dots;
    };
    const Range size = {kSize, problem_.size, k_.index(0), k_.index(problem_.size)};
    const Range keys = {kTime, problem_.keys, key, {}, problem_.keys % k_.lanes != 0};
    Vals scores = foldTransposed(k_, shared_, k_.kernel.input(problem_.k), size, keys,
                                 Vals(heads_, k_.constant(0)), addTerms);
    Mask isSeen = k_.firstLanes(count);
    // Without a past, a window needs as many keys as queries, and hides none.
    if (problem_.window > 0 && past_)
      isSeen = isSeen & (k_.firstLanes(past_ - key - (problem_.window - 1)) ^ 1);
    for (auto [head, score] : llvm::enumerate(scores)) {
      Evaluator pair =
          Evaluator(k_).at({batch_, firstHead_ + head, k_.index(0)}).along(kScoreKey, key, isSeen);
      score = score * problem_.scale;
      if (problem_.softcap > 0)
        score = squash(problem_, score) * problem_.softcap;
      if (problem_.bias)
        score = score + pair.real(k_.kernel.input(problem_.bias));
      if (problem_.mask)
        score = select(pair[k_.kernel.input(problem_.mask)], score, -HUGE_VAL);
      score = select(isSeen, score, -HUGE_VAL);
    }
    return scores;
  }

  Val greatestLane(Val x) {
    for (int64_t bit = 1; bit < k_.lanes; bit *= 2)
      x = atLeast(x, k_.shuffle(x, x, [&](int64_t lane) { return lane ^ bit; }));
    return x;
  }

  /// Takes the `count` keys from `key` on into the softmax and the outputs.
  Vals addTile(Val key, Val count, const Vals& before) {
    Vals greatest(before.begin(), before.begin() + heads_);
    greatest = k_.fold(0, count, k_.lanes, greatest, [&](Val i, Vals soFar) {
      for (auto [head, score] : llvm::enumerate(scoresAt(key + i, count - i))) {
        k_.store(scores_.at(head, i), score);
        soFar[head] = atLeast(soFar[head], score);
      }
      return soFar;
    });

    const mlir::Type element = ir::elementOf(problem_.q);
    Vals rescales;
    Vals totals;
    for (int64_t head = 0; head < heads_; ++head) {
      greatest[head] = greatestLane(greatest[head]);
      const Val shift = select(greatest[head] > -HUGE_VAL, greatest[head], 0);
      rescales.push_back(softmaxExp(before[head] - shift));
      totals.push_back(before[heads_ + head] * rescales.back());
      k_.forRange(0, count, k_.lanes, [&](Val i) {
        const Val weight = softmaxExp(k_.load(scores_.at(head, i)) - shift);
        k_.store(scores_.at(head, i), weight);
        k_.store(weights_.at(head, i), widen(narrowTo(k_, weight, element), element));
      });
    }
    greatest.append(k_.fold(0, count, 1, totals, [&](Val i, Vals soFar) {
      for (auto [head, total] : llvm::enumerate(soFar))
        total = total + k_.load(scores_.at(head, i), 0);
      return soFar;
    }));
    k_.withLanes(width_, [&] { addValues(key, count, rescales); });
    return greatest;
  }

  void addValues(Val key, Val count, const Vals& rescales) {
    const int64_t size = problem_.valueSize;
    k_.forVectors(k_.index(0), k_.index(size), size, [&](Val column, Mask mask) {
      Vals sums;
      for (auto [head, rescale] : llvm::enumerate(rescales))
        sums.push_back(k_.load(outputs_.at(head, column)) * k_.splat(k_.firstLane(rescale)));
      sums = k_.fold(0, count, 1, sums, [&](Val i, Vals soFar) {
        const Val value =
            shared_.at(kTime, key + i).along(kSize, column, mask).real(k_.kernel.input(problem_.v));
        for (auto [head, sum] : llvm::enumerate(soFar))
          sum = fma(k_.load(weights_.at(head, i), 0), value, sum);
        return soFar;
      });
      for (auto [head, sum] : llvm::enumerate(sums))
        k_.store(outputs_.at(head, column), sum);
    });
  }

  void finish(int64_t head, Val greatest, Val total) {
    const Val sawKeys = total != 0;
    Evaluator statistic = Evaluator(k_).at({batch_, firstHead_ + head});
    if (const Store* lse = k_.kernel.storeOf(op_.getLse()))
      statistic.storeReal(*lse, select(sawKeys, log(total), HUGE_VAL));
    if (const Store* maximum = k_.kernel.storeOf(op_.getMaximum()))
      statistic.storeReal(*maximum, select(sawKeys, greatest, 0));
    const Store* out = k_.kernel.storeOf(op_.getOut());
    if (!out)
      return;
    const Val factor = select(sawKeys, k_.constant(1) / total, 0);
    const int64_t size = problem_.valueSize;
    k_.forVectors(k_.index(0), k_.index(size), size, [&](Val i, Mask mask) {
      queryOf(head)
          .along(kSize, i, mask)
          .storeReal(*out, fma(k_.load(outputs_.at(head, i)), factor, 0));
    });
  }

  KernelBuilder& k_;
  ir::AttentionOp op_;
  AttentionProblem problem_;
  Blocks tiles_;
  /// A task's heads, and how many of each one's outputs are summed together in registers.
  int64_t heads_, width_;
  /// A row for each head. `scores_` become the weights, of which `weights_` are the rounded form.
  Matrix queries_, scores_, weights_, outputs_;
  Val batch_, firstHead_, past_;
  /// Stands at the task's head of the keys and the values.
  Evaluator shared_;
};

} // namespace

int64_t emitOneQueryAttention(KernelBuilder& k) {
  return OneQuery(k, mlir::cast<ir::AttentionOp>(k.kernel.anchor)).run();
}

} // namespace ingot::codegen::cpu
