// The result of one product as an operand of the next.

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
