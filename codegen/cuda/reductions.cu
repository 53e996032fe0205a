// A NaN on either side comes through. Integers compare as signed.
struct Sum {
  template <class T> __device__ static T of(T a, T b) { return a + b; }
};
struct Max {
  __device__ static float of(float a, float b) { return a > b || isnan(a) ? a : b; }
  __device__ static unsigned of(unsigned a, unsigned b) { return max(int(a), int(b)); }
};
// One instruction for Max's three. It may choose another zero or NaN than the CPU does.
struct QuickMax {
  __device__ static float of(float a, float b) {
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
    return a;
  }
};
struct Min {
  __device__ static float of(float a, float b) { return a < b || isnan(a) ? a : b; }
  __device__ static unsigned of(unsigned a, unsigned b) { return min(int(a), int(b)); }
};

// Combines the parts of each run of Threads threads in a halving tree, within warps and then
// across them. Every thread gets the result. A run longer than a warp is the whole block.
template <class Op, int Threads, class T> __device__ __forceinline__ T combineRow(T part) {
  constexpr int kLanes = Threads < 32 ? Threads : 32;
#pragma unroll
  for (int half = kLanes / 2; half > 0; half /= 2)
    part = Op::of(part, __shfl_xor_sync(~0u, part, half));
  if constexpr (Threads > 32) {
    constexpr int kWarps = Threads / 32;
    __shared__ T parts[kWarps];
    if (threadIdx.x % 32 == 0)
      parts[threadIdx.x / 32] = part;
    __syncthreads();
    part = parts[threadIdx.x % kWarps];
    __syncthreads();
    return combineRow<Op, kWarps>(part);
  } else {
    // The lanes may disagree on the sign of a zero or the payload of a NaN.
    return __shfl_sync(~0u, part, 0, kLanes);
  }
}

// The block is Shares runs of Lanes threads. Combines their packs, in order, into the first run's.
template <class Op, int Shares, int Lanes, class T, int N>
__device__ __forceinline__ void combineShares(Pack<T, N>& part) {
  __shared__ T parts[N][Shares * Lanes];
#pragma unroll
  for (int e = 0; e < N; ++e)
    parts[e][threadIdx.x] = part[e];
  __syncthreads();
  if (threadIdx.x < Lanes) {
#pragma unroll
    for (int share = 1; share < Shares; ++share) {
#pragma unroll
      for (int e = 0; e < N; ++e)
        part[e] = Op::of(part[e], parts[e][share * Lanes + threadIdx.x]);
    }
  }
  __syncthreads();
}
