// A block of 16 x 16 threads makes one tile of the product. Each sum is one chain of FMAs in the
// order of the depth.
constexpr int kThreadsAlong = 16;
constexpr int kTile = kTileRows;
constexpr int kOwn = kTile / kThreadsAlong;
constexpr int kStep = 16;

// The padding spreads a column over the banks.
using Panel = float[kStep][kTile + 1];

// Fills panel[k][i] with read(first + i, depth + k), and with zeros beyond `size` and `endTerm`.
template <bool IsContiguousInDepth, class Read>
__device__ __forceinline__ void stage(Panel& panel, Index first, Index size, Index depth,
                                      Index endTerm, Read read) {
#pragma unroll
  for (int pass = 0; pass < kOwn; ++pass) {
    const int slot = pass * kThreadsAlong * kThreadsAlong + threadIdx.x;
    const int k = IsContiguousInDepth ? slot % kStep : slot / kTile;
    const int i = IsContiguousInDepth ? slot / kStep : slot % kTile;
    panel[k][i] = first + i < size && depth + k < endTerm ? read(first + i, depth + k) : 0.0f;
  }
}

template <class Lhs, class Rhs, class Finish>
__device__ __forceinline__ void multiplyTile(const Piece& p, Lhs lhs, Rhs rhs, Finish finish) {
  __shared__ Panel rows, columns;
  const int x = threadIdx.x % kThreadsAlong;
  const int y = threadIdx.x / kThreadsAlong;
  float sums[kOwn][kOwn] = {};
#pragma unroll 1
  for (Index depth = p.firstTerm; depth < p.endTerm; depth += kStep) {
    stage<kLhsIsContiguousInDepth>(rows, p.firstRow, p.endRow, depth, p.endTerm, lhs);
    stage<kRhsIsContiguousInDepth>(columns, p.firstColumn, kColumns, depth, p.endTerm, rhs);
    __syncthreads();
    const int steps = p.endTerm - depth < kStep ? p.endTerm - depth : kStep;
#pragma unroll 1
    for (int k = 0; k < steps; ++k) {
#pragma unroll
      for (int n = 0; n < kOwn * kOwn; ++n) {
        float& sum = sums[n / kOwn][n % kOwn];
        sum = fmaf(rows[k][n / kOwn * kThreadsAlong + y], columns[k][n % kOwn * kThreadsAlong + x],
                   sum);
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int n = 0; n < kOwn * kOwn; ++n) {
    const Index row = p.firstRow + n / kOwn * kThreadsAlong + y;
    const Index column = p.firstColumn + n % kOwn * kThreadsAlong + x;
    if (row < p.endRow && column < kColumns)
      finish(row, column, sums[n / kOwn][n % kOwn]);
  }
}
