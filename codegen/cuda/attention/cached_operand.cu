// Operands whose heads are too wide for shared memory. A tile only notes where it lies, and the
// products read global memory through the cache.

__device__ inline void awaitTiles() { __syncthreads(); }

template <class Operand, int kHeight> struct OperandTile {
  static constexpr int kWidth = Operand::kWidth;

  __device__ __forceinline__ void fetch(const Arguments& a, Place from) {
    if (thread() == 0) {
      first = Operand::address(a, from.batch, from.time, from.head, 0);
      time = from.time;
    }
  }

  template <int kCount>
  __device__ __forceinline__ Vector<float, kCount> read(int row, int column, int top, int left) {
    row += top;
    column += left;
    Vector<float, kCount> x = {};
    repeat<kCount>([&](int i) {
      if (isInside<Operand, kHeight>(time + row, column + i))
        x.at[i] = widen(first[row * Operand::kTimeStride + (column + i) * Operand::kSizeStride]);
    });
    return x;
  }

  const typename Operand::Type* first;
  long long time;
};
