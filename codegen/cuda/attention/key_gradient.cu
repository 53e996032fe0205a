// The gradients of the keys and the values. A block takes its keys through the queries of every
// head that shares them, so it alone adds to their gradients, in a fixed order. It computes the
// scores transposed, which makes them the left operand of both sums:
//
//   dV = dropout(probabilities)^T dOut
//   dK = scale dScores^T queries

// What a block needs of one tile of queries.
struct Stage {
  OperandTile<Q, kColumns> queries;
  OperandTile<DOut, kColumns> dOut;
  Statistics statistics[kColumns];
};

struct Shared {
  OperandTile<K, kRows> keys;
  OperandTile<V, kRows> values;
  Stage stages[2];
  Offsets offsets;
};

struct Gradients {
  Fragment<K::kWidth / kSlices> keys;
  Fragment<V::kWidth / kSlices> values;
};

__device__ __forceinline__ void addTile(Gradients& gradients, Shared& shared, Stage& stage,
                                        Corner corner, DropoutKey key, int slice) {
  const Dropout dropout(key, corner);
  Scores weights = dotProducts(shared.keys, stage.queries);
  adjust(weights, shared.offsets, corner);
  // Before the next product, whose sums would leave the normalisers no registers.
  weights.forEach([&](float& x, int, int c) {
    x = probabilityOf(x, stage.statistics[laneColumn(c)].normaliser);
  });
  Scores dScores;
  if constexpr (DK::kStored)
    dScores = dotProducts(shared.values, stage.dOut);
  weights.forEach([&](float& x, int r, int c) {
    float& dScore = dScores.at[r][c];
    dScore = scoreGradient(x, dropout.apply(dScore, r, c), stage.statistics[laneColumn(c)].delta);
    x = dropout.apply(x, r, c);
  });
  if constexpr (DV::kStored)
    addWeighted(gradients.values, weights, stage.dOut, slice);
  if constexpr (DK::kStored)
    addWeighted(gradients.keys, dScores, stage.queries, slice);
}

__device__ __forceinline__ void run(const Arguments& a) {
  Shared& shared = sharedAs<Shared>();
  const Task task = taskOfBlock();
  const DropoutKey key(a);
  // They wait in a register until the next step, so that nothing stalls on their load.
  static_assert(kColumns <= kThreads, "a thread fetches the statistics of one query");
  Statistics statistics = {};
  auto fetch = [&](Stage& stage, Place from) {
    stage.queries.fetch(a, from);
    stage.dOut.fetch(a, from);
    if (thread() < kColumns)
      statistics = statisticsOf(a, from, thread());
  };
  const int firstQuery = kCausal ? task.rows.time / kColumns * kColumns : 0;
  const int endOfHeads = (task.rows.head + 1) * (kHeads / kGroups);
  Place next = {task.rows.batch, firstQuery, endOfHeads - kHeads / kGroups};
  shared.keys.fetch(a, task.rows);
  shared.values.fetch(a, task.rows);
  fetch(shared.stages[0], next);

  Gradients gradients;
#pragma unroll 1
  for (int stage = 0; next.head < endOfHeads; stage ^= 1) {
    const Corner corner = {next.batch, next.head, next.time, task.rows.time};
    next.time += kColumns;
    if (next.time >= kQueries)
      next = {next.batch, firstQuery, next.head + 1};
    if (thread() < kColumns)
      shared.stages[stage].statistics[thread()] = statistics;
    awaitTiles();
    if (next.head < endOfHeads)
      fetch(shared.stages[stage ^ 1], next);
    shared.offsets.evaluate(a, corner);
    if (!isHidden(corner))
      addTile(gradients, shared, shared.stages[stage], corner, key, task.slice);
  }

  if constexpr (DK::kStored) {
    gradients.keys.scale(kScale);
    storeSlice<DK>(a, task, gradients.keys);
  }
  if constexpr (DV::kStored) {
    gradients.values.scale(kKeptScale);
    storeSlice<DV>(a, task, gradients.values);
  }
}
