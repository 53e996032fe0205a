// The gradients of the queries and the bias. A block takes its queries through the keys as the
// forward pass did, and alone adds to their gradients:
//
//   dScores = probabilities * (dropout(dOut values^T) - delta)
//   dQ = scale dScores keys

struct Shared {
  OperandTile<Q, kRows> queries;
  OperandTile<DOut, kRows> dOut;
  KeyWalk walk;
};

// The gradient takes the place of the bias in shared memory, to be stored in whole rows.
__device__ __forceinline__ void storeBiasGradient(const Arguments& a, Scores& dScores,
                                                  Offsets& offsets, Corner corner) {
  dScores.forEach([&](float x, int r, int c) { offsets.ofLane(r, c) = x; });
  __syncthreads();
  offsets.forEach(corner, [&](int query, int key, float x) {
    if (query < kQueries && key < kKeys)
      *DBias::address(a, corner.batch, corner.head, query, key) = x;
  });
}

__device__ __forceinline__ void run(const Arguments& a) {
  Shared& shared = sharedAs<Shared>();
  const Task task = taskOfBlock();
  const DropoutKey key(a);
  shared.queries.fetch(a, task.rows);
  shared.dOut.fetch(a, task.rows);
  storeDeltas(a, task.rows);
  Statistics statistics[kLaneRows];
  repeat<kLaneRows>(
      [&](int r) { statistics[r] = statisticsOf(a, task.rows, warpRow() + laneRow(r)); });

  Fragment<Q::kWidth / kSlices> dQueries;
  // The bias's gradient needs its zeros too, so with one no tile is skipped.
  shared.walk.forEachTile<!DBias::kStored>(a, task.rows, [&](Corner corner, Stage& stage) {
    const Dropout dropout(a, key, corner);
    Scores scores = dotProducts(shared.queries, stage.keys);
    Scores dScores = dotProducts(shared.dOut, stage.values);
    awaitProducts<1>(scores);
    Softcap softcap(scores);
    adjust(scores, shared.walk.offsets, corner);
    scores.forEach([&](float& x, int r, int) { x = probabilityOf(x, statistics[r].normaliser()); });
    awaitProducts<0>(dScores);
    dScores.forEach([&](float& x, int r, int c) {
      x = scoreGradient(scores.at[r][c], dropout.apply(x, r, c), statistics[r].delta);
    });
    if constexpr (DQ::kStored)
      addWeighted(dQueries, softcap.before(dScores), stage.keys, task.slice);
    awaitProducts<0>(dQueries);
    if (DBias::kStored && task.slice == 0)
      storeBiasGradient(a, dScores, shared.walk.offsets, corner);
  });

  if constexpr (DQ::kStored) {
    dQueries.scale(kScale);
    storeSlice<DQ>(a, task, dQueries);
  }
}
