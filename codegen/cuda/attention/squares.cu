// The operands that tensor cores take from registers.

// A lane's part of a 16 by 16 matrix: a pair from each of four 8 by 8 squares.
struct Squares {
  unsigned at[4];
};

// Lanes 8 i to 8 i + 7 give the rows of square i.
__device__ inline Squares loadSquares(const Element* row) {
  Squares x;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x.at[0]), "=r"(x.at[1]), "=r"(x.at[2]), "=r"(x.at[3])
               : "r"(unsigned(__cvta_generic_to_shared(row))));
  return x;
}

__device__ inline Squares loadSquaresTransposed(const Element* row) {
  Squares x;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x.at[0]), "=r"(x.at[1]), "=r"(x.at[2]), "=r"(x.at[3])
               : "r"(unsigned(__cvta_generic_to_shared(row))));
  return x;
}

__device__ inline unsigned roundPair(const float* x) {
  unsigned pair;
  asm("cvt.rn." ELEMENT_NAME "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(x[1]), "f"(x[0]));
  return pair;
}

// The 16 by 16 block (strip, block) of `weights`, rounded to 16 bits. The result of one product is
// laid out as the left operand of the next, so the weights never leave their lanes.
__device__ __forceinline__ Squares roundSquares(Fragment<kColumns>& weights, int strip, int block) {
  Squares x;
  repeat<4>(
      [&](int i) { x.at[i] = roundPair(&weights.at[2 * strip + i % 2][4 * block + i / 2 * 2]); });
  return x;
}
