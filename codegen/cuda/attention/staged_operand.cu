// Operands copied to shared memory, padded with zeros. However an operand is laid out,
// the tile holds the same bits, so the results do too.

// Returns once every thread's fetches have arrived, and every thread has come this far.
__device__ inline void awaitTiles() {
  asm volatile("cp.async.commit_group;" ::: "memory");
  asm volatile("cp.async.wait_group 0;" ::: "memory");
  // A warpgroup's products read shared memory by another path.
  if constexpr (kUsesWarpgroups)
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
}

template <class Operand, int kHeight> struct OperandTile : Tile<Element, kHeight, Operand::kWidth> {
  using Stored = typename Operand::Type;
  static constexpr int kWidth = Operand::kWidth;

  __device__ __forceinline__ void fetch(const Arguments& a, Place from) {
    this->template pairWith<Operand>(a, from, 0, [&](Element* to, const Stored* at, bool inside) {
      if constexpr (Operand::kChunked)
        copyChunkAsync(to, inside ? at : Operand::address(a, 0, 0, 0, 0), inside);
      else
        *to = narrow<Element>(inside ? widen(*at) : 0);
    });
  }

  template <int kCount>
  __device__ __forceinline__ Vector<Element, kCount> read(int row, int column, int top, int left) {
    return *reinterpret_cast<Vector<Element, kCount>*>(this->at(row, column, top, left));
  }
};
