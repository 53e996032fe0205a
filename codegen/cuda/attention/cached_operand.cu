// Operands whose heads are too wide for shared memory. A tile only notes where it lies, and the
// products read global memory through the cache.

__device__ inline void awaitTiles() { __syncthreads(); }

template <class Operand, int kHeight> struct OperandTile {
  static constexpr int kWidth = Operand::kWidth;

  __device__ __forceinline__ void fetch(const Arguments& a, Place from) {
    if (thread() == 0) {
      arguments = a;
      place = from;
    }
  }

  template <int kCount>
  __device__ __forceinline__ Vector<float, kCount> read(int row, int column, int top, int left) {
    const int time = place.time + top + row;
    Vector<float, kCount> x = {};
    repeat<kCount>([&](int i) {
      if (isInside<Operand, kHeight>(time, left + column + i))
        x.at[i] =
            widen(*Operand::address(arguments, place.batch, time, place.head, left + column + i));
    });
    return x;
  }

  Arguments arguments;
  Place place;
};
