// A scatter without atomics. A block is one warp. It holds a piece of the result in shared memory,
// each element of which belongs to one lane, and takes all updates of its lines in order.

// A piece of one line. The lanes read 32 updates at a time, and hand each to its element's lane.
template <int Held> __device__ __forceinline__ void scatterLine(const Arguments& a) {
  __shared__ Element held[Held];
  const int lane = threadIdx.x;
  const Index line = blockIdx.x / kPieces;
  const int first = blockIdx.x % kPieces * Held;
  const int count = min(Held, kLength - first);
  for (int i = lane; i < count; i += 32)
    held[i] = baseAt(a, line, first + i);
  for (Index done = 0; done < kUpdates; done += 32) {
    const unsigned place = done + lane < kUpdates ? indexAt(a, line, done + lane) - first : ~0u;
    const bool isHeld = place < count;
    const Element update = isHeld ? updateAt(a, line, done + lane) : 0;
    for (unsigned hits = __ballot_sync(~0u, isHeld); hits != 0; hits &= hits - 1) {
      const int source = __ffs(hits) - 1;
      const unsigned to = __shfl_sync(~0u, place, source);
      const Element next = __shfl_sync(~0u, update, source);
      if (to % 32 == lane)
        held[to] = combine(held[to], next);
    }
  }
  for (int i = lane; i < count; i += 32)
    finish(a, line, first + i, held[i]);
}

// The same piece of 32 lines that lie side by side, one for each lane.
template <int Held> __device__ __forceinline__ void scatterSideBySide(const Arguments& a) {
  __shared__ Element held[Held][32];
  const int lane = threadIdx.x;
  const Index line = Index(blockIdx.x / kPieces) * 32 + lane;
  const int first = blockIdx.x % kPieces * Held;
  const int count = min(Held, kLength - first);
  if (line >= kLines)
    return;
  for (int i = 0; i < count; ++i)
    held[i][lane] = baseAt(a, line, first + i);
  for (Index update = 0; update < kUpdates; ++update)
    if (const unsigned to = indexAt(a, line, update) - first; to < count)
      held[to][lane] = combine(held[to][lane], updateAt(a, line, update));
  for (int i = 0; i < count; ++i)
    finish(a, line, first + i, held[i][lane]);
}
