// The operands that tensor cores take from registers, and a warp's product of them.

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

// Adds a b to a 16 by 16 block of f32 sums, of which the lane holds four in the upper half and four
// in the lower. The squares of `a` go down first, then across; so do those of `b`, whose pairs lie
// along the depth.
__device__ __forceinline__ void addSquares(float* upper, float* lower, Squares a, Squares b) {
#pragma unroll
  for (int i = 0; i < 4; i += 2)
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." ELEMENT_NAME "." ELEMENT_NAME ".f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(upper[i]), "+f"(upper[i + 1]), "+f"(lower[i]), "+f"(lower[i + 1])
                 : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b.at[i]),
                   "r"(b.at[i + 1]));
}
