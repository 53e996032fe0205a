// Which probabilities dropout keeps. One draw decides four neighbouring keys of a query, and those
// belong to several lanes. So each lane makes a share of the warp's draws, and they trade the bits.
// If the plan keeps the mask, the forward kernel stores its lanes' shares as they are, in the
// layout of ir/kept_bits.h, and the backward kernels load theirs.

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

// The word of a pair's bit. Padding gets the nearest word, whose bits then meet a probability of 0.
__device__ __forceinline__ Kept::Type* keptWord(const Arguments& a, Corner corner, Pair pair) {
  const unsigned tile = min(unsigned(pair.key) / 64, unsigned(kKeys - 1) / 64);
  return Kept::address(a, corner.batch, corner.head, tile, min(pair.query, kQueries - 1),
                       unsigned(pair.key) / 4 % 2);
}

__device__ inline unsigned keptShift(Pair pair) { return unsigned(pair.key) % 64 / 8 * 4; }

// A tile of fewer than 64 keys has only a part of each word.
__device__ __forceinline__ void storeKept(const Arguments& a, Corner corner, Pair first,
                                          unsigned bits) {
  if (first.query >= kQueries || blockIdx.x % kSlices != 0)
    return;
  unsigned char* const part =
      reinterpret_cast<unsigned char*>(keptWord(a, corner, first)) + keptShift(first) / 8;
  if constexpr (kColumns == 64)
    *reinterpret_cast<unsigned*>(part) = bits;
  else if constexpr (kColumns == 32)
    *reinterpret_cast<unsigned short*>(part) = bits;
  else
    *part = bits;
}

// As drawAlongColumns, but for its bits beyond the tile.
__device__ __forceinline__ unsigned loadAlongColumns(const Arguments& a, Corner corner,
                                                     Pair first) {
  if constexpr (!kRowsAreKeys)
    return unsigned(*keptWord(a, corner, first)) >> keptShift(first);
  unsigned bits = 0;
  repeat<kColumns / 8>([&](int n) {
    const unsigned word = *keptWord(a, corner, {first.query + 8 * n, first.key});
    bits |= (word >> keptShift(first) & 15) << 4 * n;
  });
  return bits;
}

__device__ __forceinline__ unsigned keptAlongColumns(const Arguments& a, DropoutKey key,
                                                     Corner corner, Pair first) {
  if constexpr (Kept::kLoaded) {
    return loadAlongColumns(a, corner, first);
  } else {
    const unsigned bits = drawAlongColumns(key, corner, first);
    if constexpr (Kept::kStored)
      storeKept(a, corner, first, bits);
    return bits;
  }
}

class Dropout {
public:
  __device__ __forceinline__ Dropout(const Arguments& a, DropoutKey key, Corner corner) {
    if constexpr (kLeastKeptDraw > 0)
      repeat<kStrips>([&](int strip) {
        if constexpr (kRowsAreKeys)
          shareAmongKeys(a, key, corner, strip);
        else
          shareAmongQueries(a, key, corner, strip);
      });
  }

  // Zero if the lane's element (r, c) is dropped. The factor kKeptScale is left to the caller.
  __device__ __forceinline__ float apply(float x, int r, int c) const {
    return kLeastKeptDraw == 0 || (kept_[r] >> (c / 2 * 4 + c % 2) & 1) ? x : 0;
  }

private:
  // Two neighbouring lanes share the draws of two queries.
  __device__ __forceinline__ void shareAmongQueries(const Arguments& a, DropoutKey key,
                                                    Corner corner, int strip) {
    const int own = lane() % 2;
    const unsigned bits = keptAlongColumns(
        a, key, corner, corner.inWarp(laneRow(2 * strip + own), lane() % 4 / 2 * 4));
    repeat<2>([&](int r) { kept_[2 * strip + r] = __shfl_sync(kAllLanes, bits, r, 2) >> 2 * own; });
  }

  // Four lanes, one above the other, share the draws of two queries for two sets of keys.
  __device__ __forceinline__ void shareAmongKeys(const Arguments& a, DropoutKey key, Corner corner,
                                                 int strip) {
    const int own = laneRow(0) % 4;
    const unsigned bits = keptAlongColumns(
        a, key, corner, corner.inWarp(laneRow(2 * strip + own / 2) - own, laneColumn(own % 2)));
    auto bitsOf = [&](int other) {
      return __shfl_sync(kAllLanes, bits, lane() + 4 * (other - own)) >> own & 0x11111111;
    };
    repeat<2>([&](int r) { kept_[2 * strip + r] = bitsOf(2 * r) | bitsOf(2 * r + 1) << 1; });
  }

  static_assert(kColumns == 16 || kColumns == 32 || kColumns == 64,
                "a lane's bits must be whole bytes of one word");
  unsigned kept_[kLaneRows];
};
