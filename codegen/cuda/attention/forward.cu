// Attention with an online softmax, after Dao, "FlashAttention-2". A block takes its queries
// through the keys, tile by tile, rescaling each query's sums whenever its greatest score grows.

struct Shared {
  OperandTile<Q, kRows> queries;
  KeyWalk walk;
};

using Sums = Fragment<V::kWidth / kSlices>;

// The running softmax of one query, over the keys so far.
struct Softmax {
  float greatest = -infinity();
  // The sum of exponentials of this lane's columns alone, relative to `greatest`.
  float total = 0;
};

__device__ inline float exponential(float score) { return twoToThe(score * (kScoreUnit * kLog2E)); }

// Turns row r's scores into weights relative to its greatest score so far.
__device__ __forceinline__ void exponentiate(Softmax& softmax, Scores& scores, Sums& sums, int r) {
  float greatest = softmax.greatest;
  repeat<Scores::kLaneColumns>([&](int c) { greatest = fmaxf(greatest, scores.at[r][c]); });
  greatest = rowMaximum(greatest);
  // While a query has seen no key, any finite shift gives weights of zero.
  const float shift = greatest == -infinity() ? 0 : greatest;
  const float rescale = exponential(softmax.greatest - shift);
  softmax = {greatest, softmax.total * rescale};
  repeat<Scores::kLaneColumns>([&](int c) {
    scores.at[r][c] = exponential(scores.at[r][c] - shift);
    softmax.total += scores.at[r][c];
  });
  repeat<Sums::kLaneColumns>([&](int c) { sums.at[r][c] *= rescale; });
}

// Divides row r by its total, and stores its statistics.
__device__ __forceinline__ void normalise(const Arguments& a, Task task, Softmax softmax,
                                          Sums& sums, int r) {
  const float total = rowSum(softmax.total);
  const float factor = total == 0 ? 0 : kKeptScale / total;
  repeat<Sums::kLaneColumns>([&](int c) { sums.at[r][c] *= factor; });

  const int query = task.rows.time + warpRow() + laneRow(r);
  if (task.slice != 0 || laneColumn(0) != 0 || query >= kQueries)
    return;
  if constexpr (Lse::kStored)
    *Lse::address(a, task.rows.batch, task.rows.head, query) =
        total == 0 ? infinity() : logf(total);
  if constexpr (Maximum::kStored)
    *Maximum::address(a, task.rows.batch, task.rows.head, query) =
        total == 0 ? 0 : softmax.greatest * kScoreUnit;
}

__device__ __forceinline__ void run(const Arguments& a) {
  Shared& shared = sharedAs<Shared>();
  const Task task = taskOfBlock();
  const DropoutKey key(a);
  shared.queries.fetch(a, task.rows);

  Sums sums;
  Softmax softmax[kLaneRows];
  shared.walk.forEachTile<true>(a, task.rows, [&](Corner corner, Stage& stage) {
    const Dropout dropout(a, key, corner);
    Scores scores = dotProducts(shared.queries, stage.keys);
    awaitProducts<0>(scores);
    const Softcap softcap(scores);
    adjust(scores, shared.walk.offsets, corner);
    repeat<kLaneRows>([&](int r) { exponentiate(softmax[r], scores, sums, r); });
    scores.forEach([&](float& weight, int r, int c) { weight = dropout.apply(weight, r, c); });
    addWeighted(sums, scores, stage.values, task.slice);
    awaitProducts<0>(sums);
  });

  repeat<kLaneRows>([&](int r) { normalise(a, task, softmax[r], sums, r); });
  if constexpr (Out::kStored)
    storeSlice<Out>(a, task, sums);
}
