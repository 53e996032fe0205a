// Each fault that the interpreter must catch, planted in a kernel that is otherwise right.

#include "tests/simulated_gpu/self_test/gpu.h"

#include <gmock/gmock.h>

#include <array>

namespace ingot::sim::test {
namespace {

struct Plant {
  const char* name;
  /// Right when `bad` is 0 and wrong when it is 1, in two blocks of 64 threads. `data` has 64
  /// floats, and `dynamic` too.
  const char* body;
  CUresult error;
  /// A regular expression for the message, from the thread on. Its last line is the PTX at fault.
  const char* message;
};

constexpr const char* kOpening = R"cuda(
  extern __shared__ float dynamic[];
  __device__ void startCopy(volatile float* to, volatile float* from, int bytes = 4) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2; cp.async.commit_group;"
                 :: "r"((int)__cvta_generic_to_shared((void*)to)), "l"(from), "r"(bytes)
                 : "memory");
  }
  template <int kPending> __device__ void awaitCopies() {
    asm volatile("cp.async.wait_group %0;" :: "n"(kPending) : "memory");
  }
  struct Table { float values[8]; };
  PROBE(volatile float* data, int bad, const __grid_constant__ Table table) {
    __shared__ volatile float tile[64], next[64];
    const int t = threadIdx.x;
)cuda";

constexpr CUresult kIllegal = CUDA_ERROR_ILLEGAL_ADDRESS;
constexpr CUresult kMisaligned = CUDA_ERROR_MISALIGNED_ADDRESS;
constexpr CUresult kFailed = CUDA_ERROR_LAUNCH_FAILED;
constexpr CUresult kInstruction = CUDA_ERROR_ILLEGAL_INSTRUCTION;

constexpr Plant kPlants[] = {
    {"UnknownInstruction", "if (bad && t == 37) atomicAdd((float*)data, 1.0f);", kInstruction,
     "37: unknown instruction\n +atom.global.add.f32"},
    {"UnknownModifier",
     R"(short h = 0;
        if (bad && t == 5) asm volatile("cvt.rn.relu.f16.f32 %0, %1;" : "=h"(h) : "f"(data[0]));
        data[t] = h;)",
     kInstruction, "5: unknown instruction\n +cvt.rn.relu"},
    {"Trap", "if (bad && t == 40) __trap();", kFailed, "40: trap"},

    {"GlobalWritePastTheEnd", "data[t + bad] = 1;", kIllegal,
     "63: out-of-bounds write of 4 bytes of global memory at offset 256 of an allocation of 256 "
     "bytes\n +st"},
    {"GlobalReadBeforeTheStart", "tile[t] = data[t - bad];", kIllegal,
     "0: out-of-bounds read .* at offset -4 .*\n +ld"},
    {"NullPointer", "*(bad ? nullptr : data + t) = 1;", kIllegal,
     "0x0, which is not device memory"},
    {"SharedOverrunIntoANeighbour", "next[t] = 1; __syncthreads(); tile[t + bad] = 2;", kIllegal,
     "63: out-of-bounds write of 4 bytes of shared memory at offset 256 of a variable of 256"},
    {"DynamicSharedOverrun", "dynamic[t + bad] = 1;", kIllegal,
     "63: out-of-bounds write .* shared"},
    {"LocalOverrun", "volatile float own[4] = {}; own[t % 4 + bad] = 1; data[t] = own[bad];",
     kIllegal, "out-of-bounds write of 4 bytes of local memory at offset 16"},
    {"ParameterOverrun", "data[t] = table.values[t % 8 + bad];", kIllegal,
     "out-of-bounds read of 4 bytes of param memory at offset 32"},
    {"MisalignedGlobalVector", "if (t == 9) *(float4*)(data + 4 + 2 * bad) = float4{1, 2, 3, 4};",
     kMisaligned, "9: misaligned write of 16 bytes of global memory.*\n +st.global.v4"},
    {"MisalignedShared", "if (t == 9) *(volatile int*)((char*)tile + 2 * bad) = 1;", kMisaligned,
     "9: misaligned write of 4 bytes of shared memory"},

    {"ReadAfterWriteAcrossWarps",
     R"(tile[t] = 1; __syncthreads(); data[t] = tile[t ^ 32];
        if (bad) __syncwarp(); else __syncthreads();
        tile[t] = 2;)",
     kFailed, "shared-memory race: thread (0|32) wrote it.*\n +ld"},
    {"ReadAfterWriteInAWarp", "tile[t] = 1; if (!bad) __syncwarp(); data[t] = tile[t ^ 1];",
     kFailed, "shared-memory race: thread (1|33) wrote it at PTX line [0-9]+.*\n +ld"},
    {"WarpSyncOfTheWrongLanes",
     "tile[t] = 1; __syncwarp(t & 16 ? 0xffff0000 : 0xffff); data[t] = tile[t ^ (8 << bad)];",
     kFailed, "shared-memory race: thread (16|48) wrote it"},
    {"WriteAfterReadInAWarp",
     "tile[t] = 1; __syncthreads(); data[t] = tile[t & 32]; if (!bad) __syncwarp(); tile[t] = 2;",
     kFailed, "shared-memory race: thread (1|33) read it.*\n +st"},
    {"WriteAfterReadAcrossWarps",
     R"(tile[t] = 0; __syncthreads(); tile[t] = 1;
        if (bad) __syncwarp(); else __syncthreads();
        data[t] = tile[t ^ 32];)",
     kFailed, "shared-memory race: thread (0|32) read it.*\n +st"},
    {"TwoWriters", "tile[t >> bad] = t;", kFailed, "shared-memory race: thread (0|32) wrote it"},
    {"TwoWritersOfOneByte", "((volatile char*)tile)[t >> bad] = t;", kFailed, "shared-memory race"},
    {"UnwrittenShared",
     "if (t != 20 || !bad) tile[t] = 1; __syncthreads(); data[t] = tile[63 - t];", kFailed,
     "43: read of shared memory that this block has not written"},
    {"SharedThatAnotherBlockWrote",
     R"(const bool second = data[t] == 1;
        if (!second || !bad) tile[t] = 1;
        data[t] = tile[t];)",
     kFailed, "read of shared memory that this block has not written"},

    {"CopyReadBeforeItsWait",
     "startCopy(tile + t, data + t); if (!bad) awaitCopies<0>(); next[t] = tile[t];", kFailed,
     "has not waited for its cp.async"},
    {"CopyOfTheNewestGroup",
     R"(startCopy(tile + t, data + t); startCopy(next + t, data + t); awaitCopies<1>();
        data[t] = bad ? next[t] : tile[t];)",
     kFailed, "has not waited for its cp.async"},
    {"CopyAwaitedAfterTheBarrier",
     R"(startCopy(tile + t, data + t); __syncthreads(); awaitCopies<0>();
        if (!bad) __syncthreads();
        next[t] = tile[t ^ 1];)",
     kFailed, "shared-memory race: thread (1|33) wrote it"},
    {"CopyOverABufferInUse",
     R"(tile[t] = 1; __syncthreads(); next[t] = tile[t ^ 1];
        if (!bad) __syncthreads();
        startCopy(tile + t, data + t);)",
     kFailed, "shared-memory race: thread (1|33) read it.*\n +cp.async"},
    {"CopyFromPastTheEnd", "startCopy(tile + t, data + t + 1, t < 63 || bad ? 4 : 0);", kIllegal,
     "63: out-of-bounds read .*\n +cp.async"},

    {"BarrierThatHalfAWarpSkips", "if (t % 32 < 16 || !bad) __syncthreads(); data[t] = 1;", kFailed,
     "divergent barrier: thread (16|48) never arrives\n +bar.sync"},
    {"BarrierAfterAWarpHasExited", "if (t >= 32 && bad) return; __syncthreads();", kFailed,
     "0: divergent barrier: thread 32 has exited"},
    {"TwoDifferentBarriers",
     R"(if (t < 32 || !bad) asm volatile("bar.sync 0;"); else asm volatile("barrier.sync 0;");)",
     kFailed, "divergent barrier: thread (0|32) waits at PTX line"},
    {"ShuffleThatAMemberSkips",
     "if (t % 2 == 0) data[t] = __shfl_xor_sync(bad ? ~0 : 0x55555555, t, 2); __syncthreads();",
     kFailed, "divergent (warp collective|barrier): thread [0-9]+ never arrives"},
    {"ShuffleOutsideItsMask", "data[t] = __shfl_sync(~0u >> bad, t, 0);", kInstruction,
     "(31|63): the thread is not in its own member mask"},
    {"MatrixLoadInAPartialWarp",
     R"(dynamic[t] = 1; __syncthreads();
        if (bad && t == 7) return;
        int v;
        asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(v)
                     : "r"((int)__cvta_generic_to_shared(dynamic + t % 8 * 4)));
        data[t] = v;)",
     kInstruction, "divergent warp collective: thread 7 takes no part\n +ldmatrix"}};

class SimulatedFault : public testing::TestWithParam<Plant> {};

TEST_P(SimulatedFault, IsCaught) {
  const Plant& plant = GetParam();
  const std::string ptx = compileToPtx(kOpening + std::string(plant.body) + "}");
  const Gpu gpu;
  CUfunction kernel = Gpu::load(ptx);
  const auto run = [&](int bad) {
    check(gpu.launch(kernel, {64, 2, 256}, Gpu::allocate(256), bad, std::array<float, 8>()));
    return outcomeOf([&] { return cuStreamSynchronize(gpu.stream); });
  };

  const Outcome right = run(0);
  ASSERT_EQ(right.result, CUDA_SUCCESS) << right.message;
  const Outcome wrong = run(1);
  EXPECT_EQ(wrong.result, plant.error);
  EXPECT_THAT(wrong.message, testing::ContainsRegex(
                                 R"(kernel probe, PTX line [0-9]+, block \([01], 0, 0\), thread)"));
  EXPECT_THAT(wrong.message, testing::ContainsRegex(plant.message));

  CUdeviceptr address = 0;
  EXPECT_EQ(cuMemAlloc(&address, 1), plant.error) << "a fault poisons the context";
}

INSTANTIATE_TEST_SUITE_P(, SimulatedFault, testing::ValuesIn(kPlants),
                         [](const auto& info) { return info.param.name; });

} // namespace
} // namespace ingot::sim::test
