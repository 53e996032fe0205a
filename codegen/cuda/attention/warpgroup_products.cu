// The two kinds of product on Hopper's tensor cores. The four warps of a warpgroup multiply their
// 64 rows together, straight from shared memory, and go on while the product runs: its sums may be
// touched only after `awaitProducts`. Each warp's part is laid out as for mma.sync.

static_assert(kStrips == 1 && kSlices == 1 && kColumns == 64 && kWarps % 4 == 0);

// Where a part of a tile lies: its address, how far apart its panels and its groups of eight rows
// are, all in chunks, and that the rows are swizzled over 128 bytes.
template <class Operand>
__device__ __forceinline__ unsigned long long descriptorOf(Operand& tile, int top, int left) {
  constexpr unsigned kPanelChunks = sizeof(Operand) / (Operand::kWidth / 64) / 16;
  const unsigned first = unsigned(__cvta_generic_to_shared(tile.elements)) / 16 % (1 << 14);
  const unsigned low = first + (kPanelChunks << 16) + left / 64 * kPanelChunks + left % 64 / 8;
  return 1ull << 62 | 64ull << 32 | (low + top * 8);
}

// The instruction names each register of the sums `x`: two squares for every eight columns.
#define SQUARES(i) "+f"(x[0][i]), "+f"(x[0][i + 1]), "+f"(x[1][i]), "+f"(x[1][i + 1])
#define SUMS_64(i)                                                                                 \
  SQUARES(i), SQUARES(i + 2), SQUARES(i + 4), SQUARES(i + 6), SQUARES(i + 8), SQUARES(i + 10),     \
      SQUARES(i + 12), SQUARES(i + 14)
#define TEN(tens)                                                                                  \
  "%" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4, %" #tens "5, %" #tens          \
  "6, %" #tens "7, %" #tens "8, %" #tens "9, "
#define WGMMA(n) "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." ELEMENT_NAME "." ELEMENT_NAME
#define WGMMA_64 WGMMA(64) " {" TEN() TEN(1) TEN(2) "%30, %31}, "
#define WGMMA_128 WGMMA(128) " {" TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) "%60, %61, %62, %63}, "

// Adds a times the transpose of b to `sum`, or with kAdds false overwrites it.
template <bool kAdds>
__device__ __forceinline__ void startProduct(Fragment<64>& sum, unsigned long long a,
                                             unsigned long long b) {
  auto& x = sum.at;
  asm volatile(WGMMA_64 "%32, %33, %34, 1, 1, 0, 0;"
               : SUMS_64(0)
               : "l"(a), "l"(b), "n"(int(kAdds)));
}

// Adds a b to `sum`.
template <int kWidth>
__device__ __forceinline__ void startProduct(Fragment<kWidth>& sum, Squares a,
                                             unsigned long long b) {
  auto& x = sum.at;
  if constexpr (kWidth == 64)
    asm volatile(WGMMA_64 "{%32, %33, %34, %35}, %36, 1, 1, 1, 1;"
                 : SUMS_64(0)
                 : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "l"(b));
  else
    asm volatile(WGMMA_128 "{%64, %65, %66, %67}, %68, 1, 1, 1, 1;"
                 : SUMS_64(0), SUMS_64(16)
                 : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "l"(b));
}

// Keeps the compiler from moving any use of these registers across this place.
template <int kWidth> __device__ __forceinline__ void pin(Fragment<kWidth>& sum) {
  sum.forEach([](float& x, int, int) { asm volatile("" : "+f"(x)::"memory"); });
}

// The products that `start` starts are one group.
template <int kWidth, class Start>
__device__ __forceinline__ void startGroup(Fragment<kWidth>& sum, Start start) {
  pin(sum);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  start();
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all products but the kLater latest, and so for those into `sums`.
template <int kLater, class... Sums> __device__ __forceinline__ void awaitProducts(Sums&... sums) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kLater) : "memory");
  (pin(sums), ...);
}

// The warpgroup's rows of `rows`, times the transpose of `columns`.
template <class Rows, class Columns>
__device__ __forceinline__ Fragment<kColumns> dotProducts(Rows& rows, Columns& columns) {
  Fragment<kColumns> sum;
  startGroup(sum, [&] {
    startProduct<false>(sum, descriptorOf(rows, teamRow(), 0), descriptorOf(columns, 0, 0));
    repeat<Rows::kWidth / 16 - 1>([&](int step) {
      const int depth = 16 * (step + 1);
      startProduct<true>(sum, descriptorOf(rows, teamRow(), depth),
                         descriptorOf(columns, 0, depth));
    });
  });
  return sum;
}

// Adds `weights`, rounded to 16 bits, times `tile`.
template <int kWidth, class Weighed>
__device__ __forceinline__ void addWeighted(Fragment<kWidth>& sum, Fragment<kColumns>& weights,
                                            Weighed& tile, int) {
  Squares a[kColumns / 16];
  repeat<kColumns / 16>([&](int depth) {
    a[depth] = roundSquares(weights, 0, depth);
    repeat<4>([&](int i) { asm volatile("" : "+r"(a[depth].at[i])); });
  });
  startGroup(sum, [&] {
    repeat<kColumns / 16>(
        [&](int depth) { startProduct(sum, a[depth], descriptorOf(tile, 16 * depth, 0)); });
  });
}
