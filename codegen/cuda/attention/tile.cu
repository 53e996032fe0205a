// Matrices in shared memory, and the way of results through them to global memory.

template <class T, int kCount> struct alignas(sizeof(T) * kCount) Vector {
  T at[kCount];
};

// A warpgroup's products take the swizzle of a row (see Tile) from its address.
constexpr int kTileAlignment = kUsesWarpgroups ? 1024 : 16;

template <class Layout> __device__ inline Layout& sharedAs() {
  static_assert(sizeof(Layout) <= kSharedBytes, "the tiling must count all shared memory");
  extern __shared__ __align__(kTileAlignment) uint4 sharedMemory[];
  return *reinterpret_cast<Layout*>(sharedMemory);
}

// Whether an element of a tile of this height is in the tensor, and not padding.
template <class Tensor, int kHeight> __device__ inline bool isInside(int time, int column) {
  return (Tensor::kTimes % kHeight == 0 || time < Tensor::kTimes) &&
         (Tensor::kSize == Tensor::kWidth || column < Tensor::kSize);
}

// Row-major, in chunks of 16 bytes. The banks serve eight chunks at once, and ldmatrix reads eight
// that lie one above the other. So each row XORs the numbers of its chunks with a swizzle that
// sends those eight to different banks: with 8 chunks a row, chunk c of row r is at c ^ (r % 8).
// Rows of 4 or 12 chunks start in alternate halves of the banks, and need only c ^ (r / 2 % 4).
//
// For warpgroups, each span of 8 chunks is a panel of its own, and the panels follow each other.
template <class T, int kHeight, int kWidth> struct Tile {
  static constexpr int kChunk = 16 / sizeof(T);
  static constexpr int kSwizzles = kWidth % (8 * kChunk) == 0   ? 8
                                   : kWidth % (4 * kChunk) == 0 ? 4
                                                                : 2;
  // No swizzle moves an element out of its span.
  static constexpr int kSpan = kSwizzles * kChunk;

  // Element (top + row, left + column). With the lane's part in `row` and `column`, and constants
  // in `top` and `left`, most addresses are a register plus an immediate.
  __device__ __forceinline__ T* at(int row, int column, int top = 0, int left = 0) {
    const int swizzle = unsigned(top % 8 + row) / (8 / kSwizzles) % kSwizzles * kChunk;
    if constexpr (kUsesWarpgroups) {
      const unsigned across = left % kSpan + column;
      T* inFirstPanel = elements + (row * kSpan + (across % kSpan ^ swizzle));
      return inFirstPanel + (top + (left / kSpan + across / kSpan) * kHeight) * kSpan;
    }
    T* inFirstSpan = elements + (row * kWidth + ((left % kSpan + column) ^ swizzle));
    return inFirstSpan + (top * kWidth + left / kSpan * kSpan);
  }

  // The block's threads share out the tile, which lies at `place` and from column `first` on in a
  // tensor: body(here, there, inside). Each call is for a chunk if the tensor is chunked, and
  // otherwise for an element.
  template <class Tensor, class Body>
  __device__ __forceinline__ void pairWith(const Arguments& a, Place place, int first, Body body) {
    if constexpr (Tensor::kChunked) {
      constexpr int kRowsAtOnce = kThreads / kSwizzles;
      const int row = thread() / kSwizzles;
      const int column = thread() % kSwizzles * kChunk;
      T* there = Tensor::address(a, place.batch, place.time + row, place.head, first + column);
      repeat<(kHeight - 1) / kRowsAtOnce + 1>([&](int pass) {
        const int top = pass * kRowsAtOnce;
        if (kHeight % kRowsAtOnce == 0 || top + row < kHeight)
          repeat<kWidth / kSpan>([&](int span) {
            const int left = span * kSpan;
            body(at(row, column, top, left), there + top * Tensor::kTimeStride + left,
                 isInside<Tensor, kHeight>(place.time + top + row, first + left + column));
          });
      });
    } else {
#pragma unroll 2
      for (int i = thread(); i < kHeight * kWidth; i += kThreads) {
        const int time = place.time + i / kWidth;
        const int column = first + i % kWidth;
        body(at(i / kWidth, i % kWidth), Tensor::address(a, place.batch, time, place.head, column),
             isInside<Tensor, kHeight>(time, column));
      }
    }
  }

  alignas(kTileAlignment) T elements[kHeight * kWidth];
};

// A lane holds pairs, which would fill only half of each sector that a store touches. So the block
// first gathers whole rows, over whatever shared memory held before.
template <class Result, int kWidth>
__device__ __forceinline__ void storeSlice(const Arguments& a, Task task, Fragment<kWidth>& slice) {
  using T = typename Result::Type;
  auto& tile = sharedAs<Tile<T, kRows, kWidth>>();
  __syncthreads();
  slice.forEach([&](float x, int r, int c) {
    T* pair = tile.at(laneRow(0), laneColumn(0), warpRow() + 8 * r, c / 2 * 8);
    if (c % 2 == 0)
      *reinterpret_cast<Vector<T, 2>*>(pair) = {narrow<T>(x), narrow<T>(slice.at[r][c + 1])};
  });
  __syncthreads();

  auto store = [](const T* from, T* to, bool inside) {
    if (inside && Result::kChunked)
      *reinterpret_cast<uint4*>(to) = *reinterpret_cast<const uint4*>(from);
    else if (inside)
      *to = *from;
  };
  tile.template pairWith<Result>(a, task.rows, task.slice * kWidth, store);
}
