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
// across them. Every thread gets the result. Runs longer than a warp must all come here together;
// the block has Teams of them.
template <class Op, int Threads, int Teams, class T>
__device__ __forceinline__ T combineRow(T part) {
  constexpr int kLanes = Threads < 32 ? Threads : 32;
#pragma unroll
  for (int half = kLanes / 2; half > 0; half /= 2)
    part = Op::of(part, __shfl_xor_sync(~0u, part, half));
  if constexpr (Threads > 32) {
    constexpr int kWarps = Threads / 32;
    __shared__ T parts[Teams * kWarps];
    if (threadIdx.x % 32 == 0)
      parts[threadIdx.x / 32] = part;
    __syncthreads();
    part = parts[(Teams > 1 ? threadIdx.x / Threads * kWarps : 0) + threadIdx.x % kWarps];
    __syncthreads();
    return combineRow<Op, kWarps, 1>(part);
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

// Combines the shares so far, which are in shared memory, with one more. Both get the result.
template <class Op, class T, int N>
__device__ __forceinline__ void addShare(T* soFar, Pack<T, N>& share, bool isFirst) {
  if (!isFirst) {
    const Pack<T, N> before = load<N>(soFar);
#pragma unroll
    for (int e = 0; e < N; ++e)
      share[e] = Op::of(before[e], share[e]);
  }
  store<N>(soFar, share);
}

template <class T> __device__ __forceinline__ T* sharedAt(int offset) {
  extern __shared__ uint4 sharedRows[];
  return reinterpret_cast<T*>(sharedRows + offset / 16);
}

// Starts to copy N elements, in aligned chunks of 16 bytes, from global to shared memory.
template <int N, class T> __device__ __forceinline__ void copyAsync(T* to, const T* from) {
#pragma unroll
  for (int i = 0; i < N; i += 16 / sizeof(T))
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :
                 : "r"(unsigned(__cvta_generic_to_shared(to + i))),
                   "l"(__cvta_generic_to_global(from + i))
                 : "memory");
}

// Returns once this thread's own copies have arrived.
__device__ __forceinline__ void awaitCopies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
  asm volatile("cp.async.wait_group 0;" ::: "memory");
}

// A strip as one access loaded it. Until an element is used, nothing waits for the load, and two
// 16-bit elements share a register.
template <class T, int N> struct PackedStrip {
  using Bits = typename Access<N * sizeof(T)>::Type;

  __device__ void load(const T* from) { bits = *reinterpret_cast<const Bits*>(from); }
  __device__ T operator[](int i) const {
    Pack<T, N> pack;
    memcpy(&pack, &bits, sizeof bits);
    return pack[i];
  }

  Bits bits;
};
