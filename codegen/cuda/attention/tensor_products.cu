// A warp's two kinds of product, for 16-bit tiles, on the tensor cores. Sums are in f32.

// Adds a b to the 16 by 16 block (strip, block) of `sum`.
template <int kWidth>
__device__ __forceinline__ void addProduct(Fragment<kWidth>& sum, int strip, int block, Squares a,
                                           Squares b) {
  addSquares(&sum.at[2 * strip][4 * block], &sum.at[2 * strip + 1][4 * block], a, b);
}

// The warp's rows of `rows`, times the transpose of `columns`.
template <class Rows, class Columns>
__device__ __forceinline__ Fragment<kColumns> dotProducts(Rows& rows, Columns& columns) {
  Fragment<kColumns> sum;
  repeat<Rows::kWidth / 16>([&](int depth) {
    Squares a[kStrips];
    repeat<kStrips>([&](int strip) {
      a[strip] =
          loadSquares(rows.at(lane() % 16, lane() / 16 * 8, warpRow() + 16 * strip, 16 * depth));
    });
    repeat<kColumns / 16>([&](int block) {
      const Squares b = loadSquares(
          columns.at(lane() / 16 * 8 + lane() % 8, lane() / 8 % 2 * 8, 16 * block, 16 * depth));
      repeat<kStrips>([&](int strip) { addProduct(sum, strip, block, a[strip], b); });
    });
  });
  return sum;
}

// Adds `weights`, rounded to 16 bits, times one slice of `tile`.
template <int kWidth, class Weighed>
__device__ __forceinline__ void addWeighted(Fragment<kWidth>& sum, Fragment<kColumns>& weights,
                                            Weighed& tile, int slice) {
  repeat<kColumns / 16>([&](int depth) {
    Squares a[kStrips];
    repeat<kStrips>([&](int strip) { a[strip] = roundSquares(weights, strip, depth); });
    repeat<kWidth / 16>([&](int block) {
      const Squares b = loadSquaresTransposed(
          tile.at(lane() % 16, lane() / 16 * 8, 16 * depth, slice * kWidth + 16 * block));
      repeat<kStrips>([&](int strip) { addProduct(sum, strip, block, a[strip], b); });
    });
  });
}

// These products are done when they return.
template <int kLater, class... Sums> __device__ inline void awaitProducts(Sums&...) {}
