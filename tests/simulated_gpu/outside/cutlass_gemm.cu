// CUTLASS's default sm_80 GEMM on tensor cores: a pipeline of cp.async, swizzled shared memory,
// ldmatrix and mma.sync, none of it written for this simulator.

#include <cutlass/gemm/device/gemm.h>

using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

/// d = a b for a row-major d. It needs 128 threads and 48 KiB for each tile of 128 x 128.
template <class Element, class LayoutA, class LayoutB>
__device__ void multiply(float* d, Element* a, Element* b, int m, int n, int k) {
  using Gemm =
      cutlass::gemm::device::Gemm<Element, LayoutA, Element, LayoutB, float, RowMajor, float,
                                  cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80,
                                  cutlass::gemm::GemmShape<128, 128, 32>,
                                  cutlass::gemm::GemmShape<64, 64, 32>>;
  using Kernel = typename Gemm::GemmKernel;
  const cutlass::gemm::GemmCoord size(m, n, k);
  const cutlass::gemm::GemmCoord tiles((m + 127) / 128, (n + 127) / 128, 1);
  const typename Kernel::Params params(size, tiles, {a, LayoutA::packed({m, k})},
                                       {b, LayoutB::packed({k, n})}, {d, RowMajor(n)},
                                       {d, RowMajor(n)}, {1.0F, 0.0F});
  extern __shared__ int shared[];
  // For rows beyond the matrix CUTLASS multiplies whatever shared memory holds, and drops the
  // results. The simulator refuses a read of unwritten memory.
  for (int i = threadIdx.x; i < sizeof(typename Kernel::SharedStorage) / sizeof(int);
       i += blockDim.x)
    shared[i] = 0;
  __syncthreads();
  Kernel()(params, *reinterpret_cast<typename Kernel::SharedStorage*>(shared));
}

// A weight's two layouts need ldmatrix with and without its transposition.
extern "C" __global__ void bf16_row_column(float* d, cutlass::bfloat16_t* a, cutlass::bfloat16_t* b,
                                           int m, int n, int k) {
  multiply<cutlass::bfloat16_t, RowMajor, ColumnMajor>(d, a, b, m, n, k);
}

extern "C" __global__ void f16_column_row(float* d, cutlass::half_t* a, cutlass::half_t* b, int m,
                                          int n, int k) {
  multiply<cutlass::half_t, ColumnMajor, RowMajor>(d, a, b, m, n, k);
}
