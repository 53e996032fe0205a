// Which thread holds which element. A block owns kRows rows of one head's matrix of scores, and
// walks along them kColumns at a time. Rows are queries and columns are keys, or the reverse if
// kRowsAreKeys.
//
// Each warp takes kStrips strips of 16 rows, and keeps its part of every product in registers, as
// mma.sync lays them out. These lanes hold each 8 by 8 square:
//
//    0  0  1  1  2  2  3  3
//    4  4  5  5  6  6  7  7
//    ...
//   28 28 29 29 30 30 31 31

constexpr unsigned kAllLanes = 0xFFFFFFFF;
constexpr int kThreads = 32 * kWarps;
constexpr int kWarpRows = 16 * kStrips;
constexpr int kLaneRows = kWarpRows / 8;
constexpr int kRows = kWarps * kWarpRows;
// A team is the warps that must take part in a product together: a warpgroup, or else one.
constexpr int kTeamRows = kUsesWarpgroups ? 64 : kWarpRows;

__device__ inline float infinity() { return __uint_as_float(0x7F800000); }

// The remainder changes nothing, but tells the compiler that the number is small and not negative.
__device__ inline int thread() { return threadIdx.x % kThreads; }
__device__ inline int lane() { return thread() % 32; }
// Counted from the block's first row.
__device__ inline int warpRow() { return thread() / 32 * kWarpRows; }
__device__ inline int teamRow() {
  // The shuffle shows the compiler that all lanes agree, as a warpgroup's products need.
  return kUsesWarpgroups ? __shfl_sync(kAllLanes, thread() / 128, 0) * kTeamRows : warpRow();
}
// Where a lane's element (r, c) is in its warp's matrix.
__device__ inline int laneRow(int r) { return 8 * r + lane() / 4; }
__device__ inline int laneColumn(int c) { return c / 2 * 8 + c % 2 + lane() % 4 * 2; }

// Unrolled, so that an array which `body` indexes can stay in registers.
template <int kCount, class Body> __device__ __forceinline__ void repeat(Body body) {
#pragma unroll
  for (int i = 0; i < kCount; ++i)
    body(i);
}

// One lane's elements of a matrix [kWarpRows][kWidth].
template <int kWidth> struct Fragment {
  static constexpr int kLaneColumns = kWidth / 4;

  template <class Body> __device__ __forceinline__ void forEach(Body body) {
    repeat<kLaneRows>([&](int r) { repeat<kLaneColumns>([&](int c) { body(at[r][c], r, c); }); });
  }

  __device__ __forceinline__ void scale(float factor) {
    forEach([&](float& x, int, int) { x *= factor; });
  }

  float at[kLaneRows][kLaneColumns] = {};
};

// Over the four lanes that share a row.
__device__ inline float rowMaximum(float x) {
  x = fmaxf(x, __shfl_xor_sync(kAllLanes, x, 1));
  return fmaxf(x, __shfl_xor_sync(kAllLanes, x, 2));
}

__device__ inline float rowSum(float x) {
  x += __shfl_xor_sync(kAllLanes, x, 1);
  return x + __shfl_xor_sync(kAllLanes, x, 2);
}

// The start of a tile of a tensor [batch, time, head, size].
struct Place {
  int batch, time, head;
};

// A block's share of the results: kRows rows, and one of kSlices slices of their columns. There are
// several slices only if a whole head does not fit the registers.
struct Task {
  Place rows;
  int slice;
};

// Under causality late queries and early keys have the most work, and should start first. But the
// bands of a head should run together, to share its operands in the cache. So the heads go in
// sections of about as many blocks as a GPU runs at once, and each section band by band.
__device__ inline Task taskOfBlock() {
  constexpr int kBands = ((kRowsAreKeys ? kKeys : kQueries) - 1) / kRows + 1;
  constexpr int kRowHeads = kRowsAreKeys ? kGroups : kHeads;
  constexpr int kSectionBlocks = 512;
  constexpr int kSectionHeads = kCausal ? (kSectionBlocks - 1) / kBands + 1 : 1;
  const int block = blockIdx.x / kSlices;
  const int firstHead = block / kBands / kSectionHeads * kSectionHeads;
  const int heads = min(kSectionHeads, int(gridDim.x / kSlices / kBands) - firstHead);
  const int band = (block - firstHead * kBands) / heads;
  const int head = firstHead + (block - firstHead * kBands) % heads;
  const int time = (kRowsAreKeys ? band : kBands - 1 - band) * kRows;
  return {{head / kRowHeads, time, head % kRowHeads}, int(blockIdx.x % kSlices)};
}
