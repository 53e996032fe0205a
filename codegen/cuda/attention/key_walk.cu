// A block of queries going through the keys. The next tile is on its way while this one is used.

struct Stage {
  OperandTile<K, kColumns> keys;
  OperandTile<V, kColumns> values;
};

struct KeyWalk {
  // body(corner, stage) for each tile, once it and all that was fetched before have arrived. With
  // kSkipsHidden, a team leaves out the tiles that causality, the window or the mask hides from it.
  template <bool kSkipsHidden, class Body>
  __device__ __forceinline__ void forEachTile(const Arguments& a, Place queries, Body body) {
    int past = 0;
    // The shuffle shows the compiler that all lanes agree, as a warpgroup's products need.
    if constexpr (kHasPast)
      past = __shfl_sync(kAllLanes, min(max(int(pastAt(a, queries.batch)), 0), kKeys), 0);
    int first = 0;
    int end = kCausal && kSkipsHidden ? min(past + queries.time + kRows, kKeys) : kKeys;
    if constexpr (kSkipsHidden && kWindow > 0) {
      end = min(end, past + queries.time + kRows + kWindow - 1);
      // One tile is always left, so that the walk awaits what its block has fetched.
      first = min(max(past + queries.time - kWindow + 1, 0), end - 1) / kColumns * kColumns;
    }
    if constexpr (kSkipsHidden && kHasMask) {
      const Tiles tiles =
          withoutHiddenEnds(a, queries, {first / kColumns, (end - 1) / kColumns + 1});
      first = tiles.first * kColumns;
      end = tiles.end * kColumns;
    }
    fetch(a, queries, first);
#pragma unroll 1
    for (int key = first; key < end; key += kColumns) {
      awaitTiles();
      if (key + kColumns < end)
        fetch(a, queries, key + kColumns);
      const Corner corner = {queries.batch, queries.head, queries.time, key, past};
      const bool isSeen = offsets.evaluate(a, corner);
      if (!kSkipsHidden || (isSeen && !isHidden(corner)))
        body(corner, stageOf(key));
    }
  }

  __device__ __forceinline__ Stage& stageOf(unsigned key) { return stages[key / kColumns % 2]; }

  __device__ __forceinline__ void fetch(const Arguments& a, Place queries, int key) {
    const Place from = {queries.batch, key, queries.head / (kHeads / kGroups)};
    stageOf(key).keys.fetch(a, from);
    stageOf(key).values.fetch(a, from);
  }

  Stage stages[2];
  Offsets offsets;
};
