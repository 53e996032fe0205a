// Eight warps, two down and four across, make one tile of a 16-bit product on the tensor cores.
// While they multiply one step of the depth, the next two are on their way to shared memory. Each
// sum takes its terms 16 at a time from the piece's first, so the tile's size changes no bit.
constexpr int kThreads = 256;
constexpr int kWarpRows = kTileRows / 2;
constexpr int kWarpColumns = kTileColumns / 4;
constexpr int kChunk = 8;

// One step of an operand, for Extent of its rows or columns, in the orientation that it has in
// global memory. The padding sends the eight lines of a square to different banks.
template <int Extent, bool IsContiguousInDepth> struct Panel {
  static constexpr int kLines = IsContiguousInDepth ? Extent : kStep;
  static constexpr int kLength = IsContiguousInDepth ? kStep : Extent;

  // `read` gives the address of a chunk if IsChunked, and otherwise an element. What lies beyond
  // `end` or `endTerm` becomes zero.
  template <bool IsChunked, class Read>
  __device__ __forceinline__ void fetch(Index first, Index end, Index term, Index endTerm,
                                        Read read) {
    constexpr int kWidth = IsChunked ? kChunk : 1;
    constexpr int kInLine = kLength / kWidth;
#pragma unroll 2
    for (int pass = 0; pass < kLines * kInLine / kThreads; ++pass) {
      const int slot = pass * kThreads + threadIdx.x % kThreads;
      const int line = slot / kInLine;
      const int along = slot % kInLine * kWidth;
      const Index i = first + (IsContiguousInDepth ? line : along);
      const Index k = term + (IsContiguousInDepth ? along : line);
      const bool exists = i < end && k < endTerm;
      if constexpr (IsChunked)
        copyChunkAsync(&at[line][along], read(exists ? i : 0, exists ? k : 0), exists);
      else
        at[line][along] = exists ? read(i, k) : Element{0};
    }
  }

  // Each group of eight lanes gives the corner of its own square.
  __device__ __forceinline__ Squares squares(int i, int k) const {
    const int line = threadIdx.x % 8;
    return IsContiguousInDepth ? loadSquares(&at[i + line][k])
                               : loadSquaresTransposed(&at[k + line][i]);
  }

  alignas(16) Element at[kLines][kLength + kChunk];
};

struct Stage {
  Panel<kTileRows, kLhsIsContiguousInDepth> rows;
  Panel<kTileColumns, kRhsIsContiguousInDepth> columns;
};

// The sums pass through shared memory, so that `finish` gets neighbours in a row.
union Shared {
  Stage stages[kStages];
  float sums[kTileRows][kTileColumns + kChunk];
};
static_assert(sizeof(Shared) <= kSharedBytes, "the emitter must count all shared memory");

template <class Lhs, class Rhs, class Finish>
__device__ __forceinline__ void multiplyTile(const Piece& p, Lhs lhs, Rhs rhs, Finish finish) {
  extern __shared__ __align__(16) uint4 sharedMemory[];
  Shared& shared = *reinterpret_cast<Shared*>(sharedMemory);
  const int lane = threadIdx.x % 32;
  const int top = threadIdx.x / 128 % 2 * kWarpRows;
  const int left = threadIdx.x / 32 % 4 * kWarpColumns;

  const auto fetch = [&](int stage, Index term) {
    if (term < p.endTerm) {
      Stage& to = shared.stages[stage];
      to.rows.fetch<kLhsIsChunked>(p.firstRow, p.endRow, term, p.endTerm, lhs);
      to.columns.fetch<kRhsIsChunked>(p.firstColumn, kColumns, term, p.endTerm, rhs);
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
  };
#pragma unroll
  for (int stage = 0; stage < kStages - 1; ++stage)
    fetch(stage, p.firstTerm + stage * kStep);

  // [r][c] is in row 8 r + lane / 4, and with its neighbour in the columns from 4 c + lane % 4 * 2.
  float sums[kWarpRows / 8][kWarpColumns / 4] = {};
  int stage = 0;
#pragma unroll 1
  for (Index term = p.firstTerm; term < p.endTerm; term += kStep) {
    asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
    __syncthreads();
    fetch(stage == 0 ? kStages - 1 : stage - 1, term + (kStages - 1) * kStep);
    const Stage& from = shared.stages[stage];
#pragma unroll
    for (int k = 0; k < kStep; k += 16) {
      Squares b[kWarpColumns / 16];
#pragma unroll
      for (int j = 0; j < kWarpColumns / 16; ++j)
        b[j] = from.columns.squares(left + 16 * j + lane / 16 * 8, k + lane / 8 % 2 * 8);
#pragma unroll
      for (int i = 0; i < kWarpRows / 16; ++i) {
        const Squares a = from.rows.squares(top + 16 * i + lane / 8 % 2 * 8, k + lane / 16 * 8);
#pragma unroll
        for (int j = 0; j < kWarpColumns / 16; ++j)
          addSquares(&sums[2 * i][4 * j], &sums[2 * i + 1][4 * j], a, b[j]);
      }
    }
    stage = stage == kStages - 1 ? 0 : stage + 1;
  }
  asm volatile("cp.async.wait_group 0;" ::: "memory");
  __syncthreads();

#pragma unroll
  for (int r = 0; r < kWarpRows / 8; ++r)
#pragma unroll
    for (int c = 0; c < kWarpColumns / 4; c += 2)
      *reinterpret_cast<float2*>(
          &shared.sums[top + 8 * r + lane / 4][left + 4 * c + lane % 4 * 2]) =
          float2{sums[r][c], sums[r][c + 1]};
  __syncthreads();
  constexpr int kInRow = kTileColumns / kStrip;
#pragma unroll 1
  for (int slot = threadIdx.x; slot < kTileRows * kInRow; slot += kThreads) {
    const int row = slot / kInRow;
    const int column = slot % kInRow * kStrip;
    if (p.firstRow + row < p.endRow && p.firstColumn + column < kColumns)
      finish(p.firstRow + row, p.firstColumn + column,
             load<kStrip, (kStrip < 4 ? kStrip : 4)>(&shared.sums[row][column]));
  }
}
