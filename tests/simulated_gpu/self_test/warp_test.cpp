// Threads that work together: divergence, collectives, tensor cores and memory transactions.

#include "tests/simulated_gpu/self_test/gpu.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <fstream>
#include <random>

namespace ingot::sim::test {
namespace {

TEST(SimulatedWarp, DivergesAndReconverges) {
  const char* source = R"cuda(
    PROBE(uint2* results) {
      volatile unsigned n = threadIdx.x + 1;
      unsigned steps = 0;
      for (; n != 1; ++steps) {
        if (__builtin_expect(n % 2, 0))
          n = 3 * n + 1;
        else
          while (n = n / 2, n % 2 == 0)
            ++steps;
      }
      results[threadIdx.x] = {steps, __activemask()};
    })cuda";
  const auto results = Gpu().run<std::array<uint32_t, 2>>(source, {40}, 40);
  for (uint32_t thread = 0; thread < 40; ++thread) {
    uint32_t steps = 0;
    for (uint32_t n = thread + 1; n != 1; ++steps)
      n = n % 2 == 0 ? n / 2 : 3 * n + 1;
    EXPECT_EQ(results[thread], (std::array{steps, thread < 32 ? ~0U : 0xffU})) << thread;
  }
}

TEST(SimulatedWarp, ReconvergesAtAJoinThatPrecedesItsArm) {
  const Gpu gpu;
  CUfunction kernel = Gpu::load(R"ptx(
    .version 9.0 .target sm_80 .address_size 64
    .visible .entry probe(.param .u64 result) {
      .reg .pred late; .reg .b32 lanes; .reg .b64 address;
      setp.lt.u32 late, %tid.x, 5;
      @late bra arm;
    join:
      activemask.b32 lanes;
      ld.param.u64 address, [result];
      st.u32 [address], lanes;
      ret;
    arm:
      bra join;
    })ptx");
  const CUdeviceptr result = Gpu::allocate(4);
  check(gpu.launch(kernel, {}, result));
  EXPECT_EQ(gpu.download<uint32_t>(result, 1)[0], ~0U);
}

TEST(SimulatedWarp, ShufflesVotesAndReduces) {
  const char* source = R"cuda(
    PROBE(int* results) {
      const int t = threadIdx.x;
      results += 12 * t;
      *results++ = __shfl_xor_sync(~0, t, 5);
      *results++ = __shfl_sync(~0, t, 3, 8);
      *results++ = __shfl_up_sync(~0, t, 2, 16);
      *results++ = __shfl_down_sync(~0, t, 3);
      *results++ = t % 2 ? __shfl_xor_sync(0xaaaaaaaa, t, 1) : 0;
      *results++ = __ballot_sync(~0, t % 4 == 1);
      *results++ = __any_sync(~0, t == 40) + 2 * __all_sync(~0, t != 40);
      *results++ = __reduce_add_sync(~0, t);
      *results++ = __reduce_min_sync(~0, 20 - t);
      *results++ = __syncthreads_count(t % 3 == 0);
      *results++ = __syncthreads_or(t == 50) + 2 * __syncthreads_or(t == 64);
      *results++ = __syncthreads_and(t != 50) + 2 * __syncthreads_and(t != 64);
    })cuda";
  using Results = std::array<int, 12>;
  const std::vector<Results> results = Gpu().run<Results>(source, {64}, 64);
  for (int t = 0; t < 64; ++t) {
    const Results expected = {t ^ 5,
                              t / 8 * 8 + 3,
                              t % 16 < 2 ? t : t - 2,
                              t % 32 < 29 ? t + 3 : t,
                              t % 2 == 1 ? -1 : 0, // poison, from a lane that takes no part
                              0x22222222,
                              t < 32 ? 2 : 1,
                              t < 32 ? 496 : 1520,
                              t < 32 ? -11 : -43,
                              22,
                              1,
                              2};
    EXPECT_EQ(results[t], expected) << t;
  }
}

TEST(SimulatedWarp, KnowsItsPlaceInThreeDimensionsAndIndexesItsParameter) {
  const std::string ptx = compileToPtx(R"cuda(
    struct Calls { int* of[3][2]; };
    __device__ __forceinline__ int flat(uint3 i, dim3 n) { return (i.z * n.y + i.y) * n.x + i.x; }
    PROBE(char scale, const __grid_constant__ Calls calls) {
      const int i = (blockIdx.z * gridDim.x + blockIdx.x) * 30 + flat(threadIdx, blockDim);
      calls.of[blockIdx.y][1][i] = scale * i + blockIdx.y;
    })cuda");
  const Gpu gpu;
  constexpr int kCount = 2 * 4 * 30;
  std::array<std::array<CUdeviceptr, 2>, 3> calls = {};
  for (auto& call : calls)
    call[1] = Gpu::allocate(kCount * sizeof(int));
  char scale = 10;
  void* parameters[] = {&scale, &calls};
  check(cuLaunchKernel(Gpu::load(ptx), 2, 3, 4, 5, 3, 2, 0, gpu.stream, parameters, nullptr));
  for (int call = 0; call < 3; ++call) {
    const std::vector<int> results = gpu.download<int>(calls[call][1], kCount);
    for (int i = 0; i < kCount; ++i)
      ASSERT_EQ(results[i], 10 * i + call);
  }
}

/// Four ways to feed D = A B + C, all 16 x 16, to two `mma`s. C counts from 0 in row-major order.
constexpr const char* kProducts = R"cuda(
  #define LOAD(shape, r, ...) asm volatile("ldmatrix.sync.aligned.m8n8." shape ".shared.b16 " r \
                                           : __VA_ARGS__ : "r"(address) : "memory")
  using Half = unsigned short;
  __device__ int shared(const Half* p) { return __cvta_generic_to_shared(p); }
  __device__ unsigned pair(Half low, Half high) { return low | unsigned(high) << 16; }

  PROBE(float* results, const Half* matrices) {
    __shared__ alignas(16) Half m[3][16][16]; // A, B and B transposed
    const int lane = threadIdx.x, g = lane / 4, t = lane % 4;
    for (int i = 8 * lane; i < 3 * 256; i += 256)
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                   :: "r"(shared(&m[0][0][0] + i)), "l"(matrices + i) : "memory");
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncwarp();

    for (int way = 0; way < 4; ++way) {
      unsigned a[4], b[4];
      int address = shared(&m[0][lane % 16][8 * (lane / 16)]);
      LOAD("x4", "{%0, %1, %2, %3}, [%4];", "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3]));
      if (way == 0) { // element by element, as the ISA's figures have it
        for (int r = 0; r < 4; ++r) {
          const int row = g + 8 * (r % 2), k = 2 * t + 8 * (r / 2);
          a[r] = pair(m[0][row][k], m[0][row][k + 1]);
          const int depth = 2 * t + 8 * (r % 2), column = g + 8 * (r / 2);
          b[r] = pair(m[1][depth][column], m[1][depth + 1][column]);
        }
      } else if (way == 1) {
        address = shared(&m[1][lane % 16][8 * (lane / 16)]);
        LOAD("x4.trans", "{%0, %1, %2, %3}, [%4];", "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3]));
      } else if (way == 2) {
        address = shared(&m[2][lane % 8 + 8 * (lane / 16)][8 * (lane / 8 % 2)]);
        LOAD("x4", "{%0, %1, %2, %3}, [%4];", "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3]));
      } else { // lanes beyond the first 16, or 8, give no address
        address = lane < 16 ? shared(&m[1][lane][0]) : 1;
        LOAD("x2.trans", "{%0, %1}, [%2];", "=r"(b[0]), "=r"(b[1]));
        address = lane < 8 ? shared(&m[2][8 + lane][0]) : 1;
        LOAD("x1", "{%0}, [%1];", "=r"(b[2]));
        address = lane < 8 ? shared(&m[1][8 + lane][8]) : 1;
        LOAD("x1.trans", "{%0}, [%1];", "=r"(b[3]));
      }
      for (int n = 0; n < 2; ++n) {
        float d[4];
        for (int r = 0; r < 4; ++r)
          d[r] = 16 * (g + 8 * (r / 2)) + 8 * n + 2 * t + r % 2;
        asm("mma.sync.aligned.m16n8k16.row.col.f32." TYPE "." TYPE ".f32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[2 * n]), "r"(b[2 * n + 1]));
        for (int r = 0; r < 4; ++r)
          results[256 * way + 16 * (g + 8 * (r / 2)) + 8 * n + 2 * t + r % 2] = d[r];
      }
    }
  })cuda";

void expectPlainProduct(const std::string& type, uint16_t (*encode)(float)) {
  // Small integers, so that every sum is exact.
  std::mt19937 random(type.size());
  float a[16][16];
  float b[16][16];
  std::vector<uint16_t> matrices(3 * 256);
  for (int i = 0; i < 256; ++i) {
    matrices[i] = encode(a[i / 16][i % 16] = static_cast<float>(random() % 41) - 20);
    matrices[256 + i] = encode(b[i / 16][i % 16] = static_cast<float>(random() % 41) - 20);
    matrices[512 + i % 16 * 16 + i / 16] = matrices[256 + i];
  }
  const Gpu gpu;
  const std::vector<float> results = gpu.run<float>("#define TYPE \"" + type + "\"" + kProducts, {},
                                                    4 * 256, gpu.upload(matrices));
  for (int i = 0; i < 256; ++i) {
    auto expected = static_cast<float>(i);
    for (int k = 0; k < 16; ++k)
      expected += a[i / 16][k] * b[k][i % 16];
    for (int way = 0; way < 4; ++way)
      ASSERT_EQ(results[256 * way + i], expected) << "element " << i << ", way " << way;
  }
}

TEST(SimulatedWarp, TensorCoresGiveThePlainProductInF16) {
  expectPlainProduct(
      "f16", [](float value) { return std::bit_cast<uint16_t>(static_cast<_Float16>(value)); });
}

TEST(SimulatedWarp, TensorCoresGiveThePlainProductInBf16) {
  expectPlainProduct("bf16", [](float value) {
    return static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16);
  });
}

TEST(SimulatedWarp, AShortAsyncCopyFillsWithZeros) {
  const char* source = R"cuda(
    PROBE(int4* results, const int4* from) {
      __shared__ int4 tile[5];
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.wait_all;"
                   :: "r"((int)__cvta_generic_to_shared(tile + threadIdx.x)), "l"(from),
                      "r"(4 * threadIdx.x) : "memory");
      results[threadIdx.x] = tile[threadIdx.x];
    })cuda";
  const Gpu gpu;
  EXPECT_EQ(gpu.run<int>(source, {5}, 20, gpu.upload<int>({1, 2, 3, 4})),
            (std::vector{0, 0, 0, 0, 1, 0, 0, 0, 1, 2, 0, 0, 1, 2, 3, 0, 1, 2, 3, 4}));
}

TEST(SimulatedWarp, CountsMemoryTransactions) {
  const std::string ptx = compileToPtx(R"cuda(
    PROBE(volatile float* data, int first, int stride) {
      data[first + threadIdx.x * stride];
    })cuda");
  const std::string path = testing::TempDir() + "statistics-" + std::to_string(getpid());
  const Setting setting("INGOT_SIM_STATISTICS", path);
  // For one warp: the bytes requested, and those of the sectors touched.
  const auto traffic = [&](int first, int stride) {
    {
      const Gpu gpu;
      check(gpu.launch(Gpu::load(ptx), {32, 3}, Gpu::allocate(4096), first, stride));
      check(cuStreamSynchronize(gpu.stream));
    }
    std::ifstream file(path);
    std::string name;
    std::array<int, 4> counts = {};
    while (name != "probe" && file >> name >> counts[0] >> counts[1] >> counts[2] >> counts[3]) {
    }
    std::remove(path.c_str());
    EXPECT_EQ(counts[0], 1) << "launches";
    return std::pair(counts[2] / 3, counts[3] / 3);
  };
  EXPECT_EQ(traffic(0, 1), std::pair(128, 128));
  EXPECT_EQ(traffic(31, -1), std::pair(128, 128));
  EXPECT_EQ(traffic(1, 1), std::pair(128, 160));
  EXPECT_EQ(traffic(0, 2), std::pair(128, 256));
  EXPECT_EQ(traffic(0, 32), std::pair(128, 1024));
  EXPECT_EQ(traffic(0, 0), std::pair(32, 32));
}

} // namespace
} // namespace ingot::sim::test
