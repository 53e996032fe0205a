// Which probabilities dropout keeps. One draw decides four neighbouring keys of a query, and those
// belong to several lanes. So each lane makes a share of the warp's draws, and they trade the bits.

struct DropoutKey {
  __device__ __forceinline__ explicit DropoutKey(const Arguments& a)
      : words(randomKey(a)), head(firstHead(a)) {}

  Words words;
  // The head's number among those of all ranks.
  unsigned head;
};

// Bit 4 n + i says whether the query keeps key i of the four that start at `first`, moved 8 n
// columns on.
__device__ __forceinline__ unsigned drawAlongColumns(DropoutKey key, Corner corner, Pair first) {
  const unsigned head = corner.batch * kAllHeads + key.head + corner.head;
  unsigned bits = 0;
#pragma unroll 2
  for (int n = 0; n < kColumns / 8; ++n) {
    const Pair step = pairAt(0, 8 * n);
    const Words x = threefry(key.words, {head * kQueries + first.query + step.query,
                                         unsigned(first.key + step.key) / 4});
    const unsigned draws[4] = {x.low & 0xFFFF, x.low >> 16, x.high & 0xFFFF, x.high >> 16};
    unsigned four = 0;
    repeat<4>([&](int i) { four |= unsigned(int(draws[i]) >= kLeastKeptDraw) << i; });
    bits |= four << 4 * n;
  }
  return bits;
}

class Dropout {
public:
  __device__ __forceinline__ Dropout(DropoutKey key, Corner corner) {
    if constexpr (kLeastKeptDraw > 0)
      repeat<kStrips>([&](int strip) {
        if constexpr (kRowsAreKeys)
          drawForKeys(key, corner, strip);
        else
          drawForQueries(key, corner, strip);
      });
  }

  // Zero if the lane's element (r, c) is dropped. The factor kKeptScale is left to the caller.
  __device__ __forceinline__ float apply(float x, int r, int c) const {
    return kLeastKeptDraw == 0 || (kept_[r] >> (c / 2 * 4 + c % 2) & 1) ? x : 0;
  }

private:
  // Two neighbouring lanes share the draws of two queries.
  __device__ __forceinline__ void drawForQueries(DropoutKey key, Corner corner, int strip) {
    const int own = lane() % 2;
    const unsigned bits =
        drawAlongColumns(key, corner, corner.inWarp(laneRow(2 * strip + own), lane() % 4 / 2 * 4));
    repeat<2>([&](int r) { kept_[2 * strip + r] = __shfl_sync(kAllLanes, bits, r, 2) >> 2 * own; });
  }

  // Four lanes, one above the other, share the draws of two queries for two sets of keys.
  __device__ __forceinline__ void drawForKeys(DropoutKey key, Corner corner, int strip) {
    const int own = laneRow(0) % 4;
    const unsigned bits = drawAlongColumns(
        key, corner, corner.inWarp(laneRow(2 * strip + own / 2) - own, laneColumn(own % 2)));
    auto bitsOf = [&](int other) {
      return __shfl_sync(kAllLanes, bits, lane() + 4 * (other - own)) >> own & 0x11111111;
    };
    repeat<2>([&](int r) { kept_[2 * strip + r] = bitsOf(2 * r) | bitsOf(2 * r + 1) << 1; });
  }

  static_assert(kColumns <= 64, "a row's bits must fit a word");
  unsigned kept_[kLaneRows];
};
