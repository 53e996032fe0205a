// How many indices one thread tests in a round.
constexpr int kTests = 8;

// Lists, in order, those of the next Threads * kTests updates whose row is one of the `rows` from
// `firstRow` on, and returns how many there are. The whole block calls this together.
template <int Threads>
__device__ __forceinline__ int listUpdates(const Arguments& a, Index firstUpdate, Index updates,
                                           Index firstRow, Index rows, int* list) {
  __shared__ int counts[Threads / 32];
  const int warp = threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  const int first = warp * kTests * 32 + lane;
  unsigned hits[kTests];
  int count = 0;
#pragma unroll
  for (int test = 0; test < kTests; ++test) {
    const Index update = firstUpdate + first + test * 32;
    const Index row = update < updates ? int(rowOf(a, update)) : -1;
    hits[test] = __ballot_sync(~0u, row >= firstRow && row < firstRow + rows);
    count += __popc(hits[test]);
  }
  if (lane == 0)
    counts[warp] = count;
  __syncthreads();

  int place = 0;
  int total = 0;
#pragma unroll
  for (int other = 0; other < Threads / 32; ++other) {
    place += other < warp ? counts[other] : 0;
    total += counts[other];
  }
#pragma unroll
  for (int test = 0; test < kTests; ++test) {
    if (hits[test] >> lane & 1)
      list[place + __popc(hits[test] & ((1u << lane) - 1))] = first + test * 32;
    place += __popc(hits[test]);
  }
  __syncthreads();
  return total;
}
