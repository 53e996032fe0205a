// CUB's reductions and scan: shuffles with predicates, redux.sync, barriers and raking through
// shared memory. Each block of 256 threads takes 1,024 elements.

#include <cub/block/block_load.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>

constexpr int kThreads = 256;
constexpr int kItems = 4;

template <class T> __device__ void load(const T* x, T (&items)[kItems]) {
  using Load = cub::BlockLoad<T, kThreads, kItems, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  __shared__ typename Load::TempStorage storage;
  Load(storage).Load(x + (blockIdx.x * kThreads * kItems), items);
  __syncthreads();
}

template <cub::BlockReduceAlgorithm kAlgorithm, class T, class Op>
__device__ void reduce(T* results, const T* x, Op op) {
  using Reduce = cub::BlockReduce<T, kThreads, kAlgorithm>;
  __shared__ typename Reduce::TempStorage storage;
  T items[kItems];
  load(x, items);
  const T result = Reduce(storage).Reduce(items, op);
  if (threadIdx.x == 0)
    results[blockIdx.x] = result;
}

extern "C" __global__ void sum_by_warps(float* results, const float* x) {
  reduce<cub::BLOCK_REDUCE_WARP_REDUCTIONS>(results, x, cuda::std::plus<>());
}

extern "C" __global__ void sum_by_raking(float* results, const float* x) {
  reduce<cub::BLOCK_REDUCE_RAKING>(results, x, cuda::std::plus<>());
}

extern "C" __global__ void sum_commutatively(float* results, const float* x) {
  reduce<cub::BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY>(results, x, cuda::std::plus<>());
}

extern "C" __global__ void maximum_of_integers(int* results, const int* x) {
  reduce<cub::BLOCK_REDUCE_WARP_REDUCTIONS>(results, x, cuda::maximum<>());
}

/// A sum for each 8 lanes, of one element a thread.
extern "C" __global__ void sum_of_eights(float* results, const float* x) {
  using Reduce = cub::WarpReduce<float, 8>;
  __shared__ Reduce::TempStorage storage[kThreads / 8];
  const int i = (blockIdx.x * kThreads) + threadIdx.x;
  const float sum = Reduce(storage[threadIdx.x / 8]).Sum(x[i]);
  if (i % 8 == 0)
    results[i / 8] = sum;
}

extern "C" __global__ void running_sum(int* results, const int* x) {
  using Scan = cub::BlockScan<int, kThreads>;
  __shared__ Scan::TempStorage storage;
  int items[kItems];
  load(x, items);
  Scan(storage).InclusiveSum(items, items);
  for (int i = 0; i < kItems; ++i)
    results[(((blockIdx.x * kThreads) + threadIdx.x) * kItems) + i] = items[i];
}
