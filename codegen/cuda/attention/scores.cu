// From dot products to scores: the soft cap, the scale, the bias, the mask, causality and the
// window.

using Scores = Fragment<kColumns>;

// A positive scale with nothing added to it does not change which score is greatest. Scores then
// stay unscaled, and the scale joins a multiplication that the exponential needs anyway.
constexpr bool kScalesLate = !kHasOffsets && kScale > 0x1p-60f && kScale < 0x1p60f;
constexpr float kScoreUnit = kScalesLate ? kScale : 1;

constexpr float kLog2E = 1.442695041f;

__device__ inline float twoToThe(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

// A query and a key, or the distance between two such pairs.
struct Pair {
  int query, key;
};

__device__ inline Pair pairAt(int row, int column) {
  return kRowsAreKeys ? Pair{column, row} : Pair{row, column};
}

// Where a block's tile of scores starts.
struct Corner {
  // The pair that is `row` rows into this warp's part.
  __device__ Pair inWarp(int row, int column) const {
    const Pair step = pairAt(warpRow() + row, column);
    return {query + step.query, key + step.key};
  }

  int batch, head, query, key;
  // The keys that come before the first query of the sequence.
  int past = 0;
};

constexpr int kTileQueries = kRowsAreKeys ? kColumns : kRows;
constexpr int kTileKeys = kRowsAreKeys ? kRows : kColumns;

// Whether the window hides a key that lies this far behind a query, and one this far ahead of it.
__device__ inline bool isBeyondWindow(int behind, int ahead) {
  return kWindow > 0 && (behind >= kWindow || (!kCausal && ahead >= kWindow));
}

// Whether causality or the window hides all of this team's part of a tile.
__device__ inline bool isHidden(Corner corner) {
  const Pair first = pairAt(teamRow(), 0);
  const Pair last = pairAt(teamRow() + kTeamRows - 1, kColumns - 1);
  const int lead = corner.past + corner.query - corner.key;
  if (isBeyondWindow(lead + first.query - last.key, first.key - last.query - lead))
    return true;
  const int firstKey = corner.key - corner.past + first.key;
  return kCausal && firstKey > corner.query + last.query;
}

// What the bias and the mask add to each score of a tile. They can be any expressions, so the block
// evaluates them in one loop, with neighbouring threads on neighbouring keys.
struct Offsets {
  // body(query, key, offset)
  template <class Body> __device__ __forceinline__ void forEach(Corner corner, Body body) {
#pragma unroll 4
    for (int i = thread(); i < kTileQueries * kTileKeys; i += kThreads)
      body(corner.query + i / kTileKeys, corner.key + i % kTileKeys,
           elements[i / kTileKeys][i % kTileKeys]);
  }

  // Returns false if the mask hides the whole tile.
  __device__ __forceinline__ bool evaluate(const Arguments& a, Corner corner) {
    if constexpr (kHasOffsets) {
      bool isAnySeen = false;
      forEach(corner, [&](int query, int key, float& offset) {
        const bool seen =
            query < kQueries && key < kKeys && maskAt(a, corner.batch, corner.head, query, key);
        offset = seen ? biasAt(a, corner.batch, corner.head, query, key) : -infinity();
        isAnySeen |= seen;
      });
      // The shuffle shows the compiler that all lanes agree, as a warpgroup's products need.
      if constexpr (kHasMask)
        return __shfl_sync(kAllLanes, __syncthreads_or(isAnySeen), 0);
      else
        __syncthreads();
    }
    return true;
  }

  __device__ __forceinline__ float& ofLane(int r, int c) {
    const Pair at = pairAt(warpRow() + laneRow(r), laneColumn(c));
    return elements[at.query][at.key];
  }

  // The padding puts the elements that a warp reads together into different banks.
  static constexpr int kStride = kTileKeys + (kRowsAreKeys ? 4 : 8);
  alignas(16) float elements[kHasOffsets ? kTileQueries : 1][kHasOffsets ? kStride : 1];
};

// Caps dot products, which keep their unit, and knows the cap's slope at each.
class Softcap {
public:
  __device__ __forceinline__ explicit Softcap(Scores& dots) {
    if constexpr (kSoftcap > 0)
      dots.forEach([&](float& x, int r, int c) {
        const float squashed = tanhf(x * (kScale / kSoftcap));
        x = squashed * (kSoftcap / kScale);
        slopes_.at[r][c] = fmaf(-squashed, squashed, 1);
      });
  }

  // The gradient before the cap, from that behind it, which stays as it is.
  __device__ __forceinline__ Scores& before(Scores& dScores) {
    if constexpr (kSoftcap > 0)
      slopes_.forEach([&](float& x, int r, int c) { x *= dScores.at[r][c]; });
    return kSoftcap > 0 ? slopes_ : dScores;
  }

private:
  Scores slopes_;
};

// Turns dot products into scores in units of kScoreUnit; -infinity for a key that is not seen.
__device__ __forceinline__ void adjust(Scores& scores, Offsets& offsets, Corner corner) {
  if constexpr (kHasOffsets)
    scores.forEach([&](float& score, int r, int c) {
      const float offset = offsets.ofLane(r, c);
      score = offset == -infinity() ? offset : fmaf(score, kScale, offset);
    });
  else if constexpr (!kScalesLate)
    scores.scale(kScale);

  const Pair first = corner.inWarp(0, 0);
  const Pair last = corner.inWarp(kWarpRows - 1, kColumns - 1);
  if (isBeyondWindow(corner.past + last.query - first.key, last.key - first.query))
    scores.forEach([&](float& score, int r, int c) {
      const Pair pair = corner.inWarp(laneRow(r), laneColumn(c));
      if (isBeyondWindow(corner.past + pair.query - pair.key, pair.key - pair.query))
        score = -infinity();
    });

  auto isPastEnd = [&](int key, int query) {
    if constexpr (kHasPast)
      return key > corner.past + query || key >= kKeys;
    else
      return kCausal ? key > query : kKeys % kTileKeys != 0 && key >= kKeys;
  };
  if (!isPastEnd(last.key, first.query))
    return;
  scores.forEach([&](float& score, int r, int c) {
    const Pair pair = corner.inWarp(laneRow(r), laneColumn(c));
    if (isPastEnd(pair.key, pair.query))
      score = -infinity();
  });
}
