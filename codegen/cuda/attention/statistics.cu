// What the backward pass knows of each query's softmax as a whole.

struct alignas(8) Statistics {
  float lse, delta;
};

// Of the query `row` places after `first`. One that is padding gets no probability.
__device__ __forceinline__ Statistics statisticsOf(const Arguments& a, Place first, int row) {
  const int query = first.time + row;
  if (query >= kQueries)
    return {infinity(), 0};
  return {lseAt(a, first.batch, query, first.head), deltaAt(a, first.batch, query, first.head)};
}

// `dWeight` is zero where dropout dropped the probability.
__device__ inline float scoreGradient(float probability, float dWeight, Statistics statistics) {
  return probability * fmaf(dWeight, kKeptScale, -statistics.delta);
}
