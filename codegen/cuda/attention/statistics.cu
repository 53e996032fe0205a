// What the backward pass knows of each query's softmax as a whole.

struct Normaliser {
  float maximum;
  // `lse` to the base 2.
  float logTotal;
};

struct Statistics {
  __device__ Normaliser normaliser() const { return {maximum, lse * kLog2E}; }

  float maximum, lse, delta;
};

// The statistics of the query `row` places after `first`. A padding query gets probabilities of
// zero.
__device__ __forceinline__ Statistics statisticsOf(const Arguments& a, Place first, int row) {
  const int query = first.time + row;
  if (query >= kQueries)
    return {0, infinity(), 0};
  return {maximumAt(a, first.batch, query, first.head), lseAt(a, first.batch, query, first.head),
          deltaAt(a, first.batch, query, first.head)};
}

// The probability that the forward pass gave a score. A hidden score is -infinity and the `lse` of
// a query without keys is +infinity, so either gives zero. The product rounds as the maximum did,
// which is not at all if the unit is a power of two.
__device__ inline float probabilityOf(float score, Normaliser normaliser) {
  const float excess = kScaleIsPowerOfTwo ? fmaf(score, kScoreUnit, -normaliser.maximum)
                                          : score * kScoreUnit - normaliser.maximum;
  return twoToThe(fmaf(excess, kLog2E, -normaliser.logTotal));
}

// `dWeight` is zero where dropout dropped the probability.
__device__ inline float scoreGradient(float probability, float dWeight, float delta) {
  return probability * fmaf(dWeight, kKeptScale, -delta);
}
