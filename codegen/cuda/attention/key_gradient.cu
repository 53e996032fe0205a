// The gradients of the keys and the values. A block takes its keys through the queries of every
// head that shares them, so it alone adds to their gradients, in a fixed order. It computes the
// scores transposed, which makes them the left operand of both sums:
//
//   dV = dropout(probabilities)^T dOut
//   dK = scale dScores^T queries

struct Stage {
  OperandTile<Q, kColumns> queries;
  OperandTile<DOut, kColumns> dOut;
};

// The softmax statistics of the queries in one pipeline stage.
struct StageStatistics {
  alignas(16) Normaliser normalisers[kColumns];
  alignas(8) float deltas[kColumns];
};

struct Shared {
  OperandTile<K, kRows> keys;
  OperandTile<V, kRows> values;
  Stage stages[2];
  StageStatistics statistics[2];
  Offsets offsets;
};

struct Gradients {
  Fragment<K::kWidth / kSlices> keys;
  Fragment<V::kWidth / kSlices> values;
};

// The tiles of queries that see a block's keys. They go from the last to the first, so that all
// blocks of a head are at the same tile at the same time, and share it in the cache.
struct QueryWalk {
  static constexpr unsigned kSharing = kHeads / kGroups;

  __device__ __forceinline__ QueryWalk(const Arguments& a, Place keys, bool skipsEnds)
      : keys(keys), tiles{kCausal ? keys.time / kColumns : 0, (kQueries - 1) / kColumns + 1} {
    if constexpr (kWindow > 0) {
      tiles.end = min(tiles.end, (keys.time + kRows + kWindow - 2) / kColumns + 1);
      if constexpr (!kCausal)
        tiles.first = max(keys.time - kWindow + 1, 0) / kColumns;
    }
    if (kHasMask && skipsEnds)
      tiles = withoutHiddenEnds(a, keys, tiles);
  }

  __device__ unsigned steps() const { return (tiles.end - tiles.first) * kSharing; }
  __device__ Place at(unsigned step) const {
    return {keys.batch, int(tiles.end - 1 - step / kSharing) * kColumns,
            int(keys.head * kSharing + step % kSharing)};
  }

  Place keys;
  Tiles tiles;
};

__device__ __forceinline__ void addTile(const Arguments& a, Gradients& gradients, Shared& shared,
                                        unsigned side, Corner corner, DropoutKey key, int slice) {
  Stage& stage = shared.stages[side];
  const StageStatistics& statistics = shared.statistics[side];
  const Dropout dropout(a, key, corner);
  Scores weights = dotProducts(shared.keys, stage.queries);
  awaitProducts<0>(weights);
  // A warpgroup's product runs beside the exponentials. Any other comes after them, since its sums
  // would leave the normalisers no registers.
  Scores dScores;
  if constexpr (DK::kStored && kUsesWarpgroups)
    dScores = dotProducts(shared.values, stage.dOut);
  Softcap softcap(weights);
  adjust(weights, shared.offsets, corner);
  weights.forEach(
      [&](float& x, int, int c) { x = probabilityOf(x, statistics.normalisers[laneColumn(c)]); });
  if constexpr (DK::kStored && !kUsesWarpgroups)
    dScores = dotProducts(shared.values, stage.dOut);
  awaitProducts<0>(dScores);
  weights.forEach([&](float& x, int r, int c) {
    float& dScore = dScores.at[r][c];
    dScore = scoreGradient(x, dropout.apply(dScore, r, c), statistics.deltas[laneColumn(c)]);
    x = dropout.apply(x, r, c);
  });
  if constexpr (DV::kStored)
    addWeighted(gradients.values, weights, stage.dOut, slice);
  if constexpr (DK::kStored)
    addWeighted(gradients.keys, softcap.before(dScores), stage.queries, slice);
  awaitProducts<0>(gradients.keys, gradients.values);
}

// Skipping the hidden ends of the walk and fetching the statistics ahead take registers that the
// largest tiles may lack. The lean form does neither.
__device__ __forceinline__ void run(const Arguments& a, bool isLean = false) {
  Shared& shared = sharedAs<Shared>();
  const Task task = taskOfBlock();
  const DropoutKey key(a);
  const QueryWalk walk(a, task.rows, /*skipsEnds=*/!isLean);
  // The statistics wait in a register until the next step, so that nothing stalls on their load.
  static_assert(kColumns <= kThreads, "a thread fetches the statistics of one query");
  Statistics own = {};
  auto fetch = [&](unsigned step) {
    shared.stages[step % 2].queries.fetch(a, walk.at(step));
    shared.stages[step % 2].dOut.fetch(a, walk.at(step));
    if (!isLean && thread() < kColumns)
      own = statisticsOf(a, walk.at(step), thread());
  };
  shared.keys.fetch(a, task.rows);
  shared.values.fetch(a, task.rows);
  fetch(0);

  Gradients gradients;
#pragma unroll 1
  for (unsigned step = 0; step < walk.steps(); ++step) {
    if (thread() < kColumns) {
      if (isLean)
        own = statisticsOf(a, walk.at(step), thread());
      StageStatistics& statistics = shared.statistics[step % 2];
      statistics.normalisers[thread()] = own.normaliser();
      statistics.deltas[thread()] = own.delta;
    }
    awaitTiles();
    if (step + 1 < walk.steps())
      fetch(step + 1);
    const Place queries = walk.at(step);
    const Corner corner = {queries.batch, queries.head, queries.time, task.rows.time};
    if (shared.offsets.evaluate(a, corner) && !isHidden(corner))
      addTile(a, gradients, shared, step % 2, corner, key, task.slice);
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
