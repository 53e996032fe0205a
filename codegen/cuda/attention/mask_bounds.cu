// Leaves out the tiles at both ends of a block's walk that the mask is sure to hide whole, such as
// those of other documents. Each warp finds them by itself, and all find the same.

// Bounds on an integer in a tile.
struct Range {
  int least = -2147483647 - 1, most = 2147483647;
};

// Integers wrap around, so a result that may overflow has no bounds.
__device__ inline Range between(long long least, long long most) {
  return least == int(least) && most == int(most) ? Range{int(least), int(most)} : Range{};
}
__device__ inline Range operator+(Range a, Range b) {
  return between((long long)a.least + b.least, (long long)a.most + b.most);
}
__device__ inline Range operator-(Range a, Range b) {
  return between((long long)a.least - b.most, (long long)a.most - b.least);
}

// Of at(i) for the kCount positions from `first` on, as far as they are below kEnd.
template <int kCount, int kEnd, class At>
__device__ __forceinline__ Range rangeOver(int first, At at) {
  Range range = {Range{}.most, Range{}.least};
  repeat<(kCount + 31) / 32>([&](int pass) {
    const int x = at(min(first + (32 * pass + lane()) % kCount, kEnd - 1));
    range = {min(range.least, x), max(range.most, x)};
  });
  return {__reduce_min_sync(kAllLanes, range.least), __reduce_max_sync(kAllLanes, range.most)};
}

template <class At> __device__ __forceinline__ Range rangeOverQueries(Corner corner, At at) {
  return rangeOver<kTileQueries, kQueries>(corner.query, at);
}
template <class At> __device__ __forceinline__ Range rangeOverKeys(Corner corner, At at) {
  return rangeOver<kTileKeys, kKeys>(corner.key, at);
}

__device__ __forceinline__ bool maskMayHold(const Arguments& a, Corner corner);

// The tiles of columns from `first` to before `end`.
struct Tiles {
  int first, end;
};

// One tile is always left, so that a walk awaits the tiles that its block has fetched for its rows.
__device__ __forceinline__ Tiles withoutHiddenEnds(const Arguments& a, Place rows, Tiles tiles) {
  auto isMasked = [&](int tile) {
    const Pair at = pairAt(rows.time, tile * kColumns);
    return !maskMayHold(a, {rows.batch, 0, at.query, at.key});
  };
#pragma unroll 1
  while (tiles.first + 1 < tiles.end && isMasked(tiles.first))
    ++tiles.first;
#pragma unroll 1
  while (tiles.first + 1 < tiles.end && isMasked(tiles.end - 1))
    --tiles.end;
  // The shuffles show the compiler that all lanes agree, as a warpgroup's products need.
  return {__shfl_sync(kAllLanes, tiles.first, 0), __shfl_sync(kAllLanes, tiles.end, 0)};
}
