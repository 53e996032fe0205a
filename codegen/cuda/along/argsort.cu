// A block finds kRanks consecutive places of one row's order. An element's key is an integer that
// orders as the element does, followed by its position, so no two keys are equal. A row that does
// not fit shared memory is first narrowed to a range of keys that does, by counting.

using Key = unsigned long long;

__device__ inline unsigned orderOf(unsigned x) { return x ^ 0x80000000u; }
__device__ inline unsigned orderOf(float x) {
  const unsigned bits = __float_as_uint(x);
  return isnan(x) ? ~0u : x < 0 ? ~bits : orderOf(x > 0 ? bits : 0u);
}

__device__ __forceinline__ Key keyAt(const Arguments& a, Index row, Index i) {
  return Key(orderOf(elementAt(a, row, i)) ^ (kDescending ? ~0u : 0u)) << kPositionBits | i;
}

// The keys from `least` to `greatest`, and the number of those below them.
struct Range {
  Key least, greatest;
  int below;
};

// A range with few keys, among which is the one at `rank`. Each sweep finds four more of their
// bits.
__device__ __forceinline__ Range rangeAround(const Arguments& a, Index row, int rank, int* counts) {
  constexpr int kFew = (kCapacity - kRanks) / 2;
  __shared__ int totals[16];
  const int thread = threadIdx.x;
  Key prefix = 0;
  int shift = 32 + kPositionBits;
  int below = 0;
  for (int size = kElements; size > kFew;) {
    shift -= 4;
    for (int digit = 0; digit < 16; ++digit)
      counts[digit * kThreads + thread] = 0;
    for (Index i = thread; i < kElements; i += kThreads)
      if (const Key top = keyAt(a, row, i) >> shift; top >> 4 == prefix)
        ++counts[top % 16 * kThreads + thread];
    __syncthreads();
    if (thread < 16) {
      int total = 0;
      for (int other = 0; other < kThreads; ++other)
        total += counts[thread * kThreads + (other + thread) % kThreads];
      totals[thread] = total;
    }
    __syncthreads();
    int digit = 0;
    while (below + totals[digit] <= rank)
      below += totals[digit++];
    size = totals[digit];
    prefix = prefix << 4 | digit;
  }
  return {prefix << shift, ((prefix + 1) << shift) - 1, below};
}

// Lists the keys of a range in any order, and returns their number.
__device__ __forceinline__ int collect(const Arguments& a, Index row, Range range, Key* keys) {
  __shared__ int counts[kThreads];
  const int thread = threadIdx.x;
  const auto isInside = [&](Key key) { return key >= range.least && key <= range.greatest; };
  int own = 0;
  for (Index i = thread; i < kElements; i += kThreads)
    own += isInside(keyAt(a, row, i));
  counts[thread] = own;
  __syncthreads();
  int place = 0;
  int total = 0;
  for (int other = 0; other < kThreads; ++other) {
    place += other < thread ? counts[other] : 0;
    total += counts[other];
  }
  for (Index i = thread; i < kElements; i += kThreads)
    if (const Key key = keyAt(a, row, i); isInside(key))
      keys[place++] = key;
  return total;
}

__device__ __forceinline__ void bitonicSort(Key* keys) {
  for (int run = 2; run <= kCapacity; run *= 2)
    for (int gap = run / 2; gap > 0; gap /= 2) {
      __syncthreads();
      for (int pair = threadIdx.x; pair < kCapacity / 2; pair += kThreads) {
        const int low = 2 * pair - (pair & (gap - 1));
        const Key first = keys[low];
        const Key second = keys[low + gap];
        if ((first > second) == ((low & run) == 0)) {
          keys[low] = second;
          keys[low + gap] = first;
        }
      }
    }
  __syncthreads();
}

__device__ __forceinline__ void argsort(const Arguments& a) {
  constexpr bool kFits = kElements <= kCapacity;
  constexpr int kBlocksInRow = (kLength - 1) / kRanks + 1;
  // The counters of `rangeAround` lie where the keys will.
  __shared__ union {
    Key keys[kCapacity];
    int counts[kFits ? 1 : 16 * kThreads];
  } shared;
  const Index row = blockIdx.x / kBlocksInRow;
  const int first = blockIdx.x % kBlocksInRow * kRanks;
  const int end = first + min(kRanks, kLength - first);

  Range range = {0, ~0ull, 0};
  int count = kElements;
  if constexpr (kFits) {
    for (int i = threadIdx.x; i < kElements; i += kThreads)
      shared.keys[i] = keyAt(a, row, i);
  } else {
    if (first > 0)
      range = rangeAround(a, row, first, shared.counts);
    range.greatest = rangeAround(a, row, end - 1, shared.counts).greatest;
    count = collect(a, row, range, shared.keys);
  }
  for (int i = count + threadIdx.x; i < kCapacity; i += kThreads)
    shared.keys[i] = ~0ull;
  bitonicSort(shared.keys);
  for (int rank = first + threadIdx.x; rank < end; rank += kThreads)
    finish(a, row, rank, shared.keys[rank - range.below] & ((1ull << kPositionBits) - 1));
}
