// Running totals. A line is cut into kParts parts, one for each thread. A thread finds its part's
// total, combines those of the parts before, and walks its part again from there.

// What a run of elements does to the total before it.
struct Run {
  Element total;
  Element decay;
};

__device__ inline Run joined(Run before, Run next) {
  // Nothing is carried from a total of zero, even if the product of the decays has overflowed.
  if (kDecays)
    return {before.total == 0 ? next.total : next.decay * before.total + next.total,
            before.decay * next.decay};
  return {combine(before.total, next.total), 1};
}

__device__ __forceinline__ void cumulate(const Arguments& a) {
  constexpr int kLinesInBlock = kThreads / kParts;
  constexpr int kPart = (kLength - 1) / kParts + 1;
  constexpr int kPartStride = kSideBySide ? kLinesInBlock : 1;
  __shared__ Run parts[kThreads];
  const int thread = threadIdx.x;
  const int part = thread / kPartStride % kParts;
  const Index line =
      Index(blockIdx.x) * kLinesInBlock + (kSideBySide ? thread % kLinesInBlock : thread / kParts);
  const Index begin = Index(part) * kPart;
  const Index end = line >= kLines ? 0 : kLength - begin < kPart ? kLength : begin + kPart;
  const auto positionOf = [](Index step) { return kReverse ? kLength - 1 - step : step; };
  const auto runAt = [&](Index step) {
    return Run{termAt(a, line, positionOf(step)), kDecays ? decayAt(a, line, positionOf(step)) : 1};
  };

  if (kParts > 1) {
    if (begin < end) {
      Run own = runAt(begin);
      for (Index step = begin + 1; step < end; ++step)
        own = joined(own, runAt(step));
      parts[thread] = own;
    }
    __syncthreads();
  }
  if (begin >= end)
    return;
  Run run = part == 0 ? runAt(0) : parts[thread - part * kPartStride];
  for (int before = 1; before < part; ++before)
    run = joined(run, parts[thread - (part - before) * kPartStride]);
  for (Index step = begin; step < end; ++step) {
    if (step > 0)
      run = joined(run, runAt(step));
    finish(a, line, positionOf(step), run.total);
  }
}
