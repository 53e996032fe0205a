// A warp's two kinds of product in full f32, by fused multiply-adds on a tile of registers.

// The warp's rows of `rows`, times the transpose of `columns`.
template <class Rows, class Columns>
__device__ __forceinline__ Fragment<kColumns> dotProducts(Rows& rows, Columns& columns) {
  Fragment<kColumns> sum;
#pragma unroll 1
  for (int depth = 0; depth < Rows::kWidth; depth += 4) {
    Vector<float, 4> a[kLaneRows];
    repeat<kLaneRows>(
        [&](int r) { a[r] = rows.template read<4>(laneRow(0), depth, warpRow() + 8 * r, 0); });
    repeat<kColumns / 4>([&](int c) {
      const Vector<float, 4> b = columns.template read<4>(laneColumn(c % 2), depth, c / 2 * 8, 0);
      repeat<kLaneRows>([&](int r) {
        repeat<4>([&](int i) { sum.at[r][c] = fmaf(a[r].at[i], b.at[i], sum.at[r][c]); });
      });
    });
  }
  return sum;
}

// Adds `weights` times one slice of `tile`. The four lanes of a row take turns to lend their
// weights.
template <int kWidth, class Weighed>
__device__ __forceinline__ void addWeighted(Fragment<kWidth>& sum, Fragment<kColumns>& weights,
                                            Weighed& tile, int slice) {
#pragma unroll 1
  for (int lender = 0; lender < 4; ++lender) {
    repeat<kColumns / 4>([&](int c) {
      float a[kLaneRows];
      repeat<kLaneRows>([&](int r) { a[r] = __shfl_sync(kAllLanes, weights.at[r][c], lender, 4); });
      repeat<kWidth / 8>([&](int pair) {
        const Vector<float, 2> b = tile.template read<2>(2 * lender + c % 2, laneColumn(0),
                                                         c / 2 * 8, slice * kWidth + 8 * pair);
        repeat<kLaneRows>([&](int r) {
          float* x = &sum.at[r][2 * pair];
          repeat<2>([&](int i) { x[i] = fmaf(a[r], b.at[i], x[i]); });
        });
      });
    });
  }
}

// These products are done when they return.
template <int kLater, class... Sums> __device__ inline void awaitProducts(Sums&...) {}
