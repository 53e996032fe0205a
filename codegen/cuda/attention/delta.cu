// The block sums `delta` for its own queries while its first tiles arrive, and stores it: for
// itself, and for the kernel of the keys' gradients, which runs later.

__device__ __forceinline__ void storeDeltas(const Arguments& a, Place queries) {
  static_assert(kDeltaLanes <= 32, "one warp must hold a query's sum");
  constexpr int kAtOnce = kThreads / kDeltaLanes;
  constexpr int kPasses = (kRows - 1) / kAtOnce + 1;
  // The loads of this many passes are in flight together.
  constexpr int kBatch = kPasses < 8 ? kPasses : 8;
  const int end = min(queries.time + kRows, kQueries);
#pragma unroll 1
  for (int done = 0; done < kPasses; done += kBatch) {
    auto queryOf = [&](int pass) {
      return queries.time + (done + pass) * kAtOnce + thread() / kDeltaLanes;
    };
    float parts[kBatch];
    // Threads without a query repeat the last one, because shuffles need the whole warp.
    repeat<kBatch>([&](int pass) {
      parts[pass] = partOfDelta(a, queries.batch, queries.head, min(queryOf(pass), end - 1),
                                thread() % kDeltaLanes);
    });
    repeat<kBatch>([&](int pass) {
      const float delta = combineRow<Sum, kDeltaLanes, 1>(parts[pass]);
      if (thread() % kDeltaLanes == 0 && queryOf(pass) < end)
        *deltaAddress(a, queries.batch, queries.head, queryOf(pass)) = delta;
    });
  }
  __syncthreads();
}
