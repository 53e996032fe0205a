// Each rule of the stand-in, broken on purpose.

#include "tests/runtime/cuda/knob.h"
#include "tests/simulated_gpu/cublaslt/descriptors.h"
#include "tests/simulated_gpu/extensions.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <span>

namespace ingot::sim::cublaslt {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// D = A B with A 2 x 3 and B 3 x 2, in f32. Addresses count from the start of the memory.
struct Call {
  Operation operation = {CUBLAS_COMPUTE_32F, CUDA_R_32F};
  Layout a = {CUDA_R_32F, 2, 3, 2};
  Layout b = {CUDA_R_32F, 3, 2, 3};
  Layout c = {CUDA_R_32F, 2, 2, 2};
  Layout d = c;
  Preference preference = {.workspaceBytes = 256, .alignments = {4, 4, 4, 4}};
  uint64_t atA = 0, atB = 256, atD = 512, atBias = 0, atWorkspace = 1024, workspaceBytes = 256;
  /// Among the four that the heuristic offers.
  int candidate = 3;
};

template <class Handle, class Object> Handle opaque(Object& object) {
  return reinterpret_cast<Handle>(&object);
}

class SimulatedCublasLt : public testing::Test {
protected:
  static constexpr size_t kBytes = 2048;

  void SetUp() override {
    CUcontext context = nullptr;
    for (const CUresult result :
         {cuInit(0), cuDevicePrimaryCtxRetain(&context, 0), cuCtxSetCurrent(context),
          cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), cuMemAlloc(&memory, kBytes)})
      ASSERT_EQ(result, CUDA_SUCCESS);
    ASSERT_EQ(cublasLtCreate(&handle), CUBLAS_STATUS_SUCCESS);
    std::ranges::copy(std::array{1.F, 2.F, 3.F, 4.F, 5.F, 6.F}, floats(0, 6).begin());
    std::ranges::copy(std::array{1.F, 10.F, 100.F, -1.F, 0.F, 1.F}, floats(256, 6).begin());
    std::ranges::copy(std::array{0.5F, 0.25F}, floats(768, 2).begin());
  }

  void TearDown() override {
    EXPECT_EQ(cublasLtDestroy(handle), CUBLAS_STATUS_SUCCESS);
    for (const CUresult result :
         {cuMemFree(memory), cuStreamDestroy(stream), cuDevicePrimaryCtxRelease(0)})
      EXPECT_EQ(result, CUDA_SUCCESS);
  }

  std::span<float> floats(uint64_t offset, size_t count) const {
    return {static_cast<float*>(ingotSimMemory(memory + offset, count * sizeof(float))), count};
  }

  cublasStatus_t enqueue(Call call) const {
    const auto at = [&](uint64_t offset) { return std::bit_cast<void*>(memory + offset); };
    call.operation.bias = call.atBias > 0 ? memory + call.atBias : 0;
    auto* operation = opaque<cublasLtMatmulDesc_t>(call.operation);
    const auto layout = opaque<cublasLtMatrixLayout_t, Layout>;
    std::array<cublasLtMatmulHeuristicResult_t, 4> offers = {};
    int count = 0;
    if (const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
            handle, operation, layout(call.a), layout(call.b), layout(call.c), layout(call.d),
            opaque<cublasLtMatmulPreference_t>(call.preference), 4, offers.data(), &count))
      return status;
    const float alpha = 1;
    const float beta = 0;
    return cublasLtMatmul(handle, operation, &alpha, at(call.atA), layout(call.a), at(call.atB),
                          layout(call.b), &beta, at(call.atD), layout(call.c), at(call.atD),
                          layout(call.d),
                          call.candidate < 0 ? nullptr : &offers[call.candidate].algo,
                          at(call.atWorkspace), call.workspaceBytes, stream);
  }

  std::vector<float> compute(const Call& call) const {
    EXPECT_EQ(enqueue(call), CUBLAS_STATUS_SUCCESS);
    EXPECT_EQ(cuStreamSynchronize(stream), CUDA_SUCCESS);
    return {floats(512, 4).begin(), floats(512, 4).end()};
  }

  /// What the stand-in printed, if it refused.
  template <class Action> static std::string refusalOf(const Action& action) {
    testing::internal::CaptureStderr();
    const cublasStatus_t status = action();
    const std::string message = testing::internal::GetCapturedStderr();
    return status == CUBLAS_STATUS_SUCCESS ? "" : message;
  }

  CUstream stream = nullptr;
  CUdeviceptr memory = 0;
  cublasLtHandle_t handle = nullptr;
};

void addBias(Call& call) {
  call.operation.epilogue = CUBLASLT_EPILOGUE_BIAS;
  call.atBias = 768;
}

/// D is 4 x 1 in f32, and the depth is 16.
void useFp8(Call& call) {
  call.operation.transposeA = CUBLAS_OP_T;
  call.a = {CUDA_R_8F_E4M3, 16, 4, 16};
  call.b = {CUDA_R_8F_E5M2, 16, 1, 16};
  call.c = call.d = {CUDA_R_32F, 4, 1, 4};
}

class SimulatedCublasLtOnHopper : public SimulatedCublasLt {
  test::Knob capability_{"INGOT_SIM_COMPUTE_CAPABILITY", "90"};
};

TEST_F(SimulatedCublasLtOnHopper, MultipliesFp8ByBothScales) {
  // 1.5 in E4M3, and -4 in E5M2.
  std::ranges::fill(std::as_writable_bytes(floats(0, 16)), std::byte{0x3c});
  std::ranges::fill(std::as_writable_bytes(floats(256, 4)), std::byte{0xc4});
  floats(784, 1)[0] = 3;
  Call call;
  useFp8(call);
  call.operation.scaleA = memory + 768;
  call.operation.scaleB = memory + 784;
  EXPECT_THAT(compute(call), testing::Each(16 * 1.5 * -4 * 0.5 * 3));
}

TEST_F(SimulatedCublasLtOnHopper, RefusesEachPlantedFaultOfFp8) {
  const std::pair<const char*, void (*)(Call&)> faults[] = {
      {"both E5M2", [](Call& c) { c.a.type = CUDA_R_8F_E5M2; }},
      {"A and B differ", [](Call& c) { c.b.type = CUDA_R_16BF; }},
      {"A transposed and B not",
       [](Call& c) { c.operation.transposeA = CUBLAS_OP_N, c.a = {CUDA_R_8F_E4M3, 4, 16, 16}; }},
      {"multiples of 16 bytes", [](Call& c) { c.a.rows = c.b.rows = 8; }},
      {"multiples of 16 bytes", [](Call& c) { c.a.leading = 24; }},
      {"multiples of 16 bytes", [](Call& c) { c.c.type = c.d.type = CUDA_R_16BF; }},
      {"aligned to 16 bytes", [](Call& c) { c.atB += 8; }},
      {"5728938", [](Call& c) { c.operation.scaleB = 4; }},
      {"a scale lies outside", [](Call& c) { c.operation.scaleA = 16; }},
      {"bf16 for an f32 result", [](Call& c) { addBias(c), c.operation.biasType = CUDA_R_32F; }},
  };
  for (const auto& [message, plant] : faults) {
    Call call;
    useFp8(call);
    plant(call);
    EXPECT_THAT(refusalOf([&] { return enqueue(call); }), HasSubstr(message));
  }
}

TEST_F(SimulatedCublasLt, MultipliesColumnMajorMatricesAndAddsABiasToEachRow) {
  Call call;
  EXPECT_THAT(compute(call), ElementsAre(531, 642, 4, 4));
  call.operation.transposeA = CUBLAS_OP_T;
  call.a = {CUDA_R_32F, 3, 2, 3};
  addBias(call);
  EXPECT_THAT(compute(call), ElementsAre(321.5, 654.25, 2.5, 2.25));
}

TEST_F(SimulatedCublasLt, AnUnevenSplitGivesAWrongSum) {
  EXPECT_THAT(compute({.candidate = 1}), ElementsAre(31, 42, -1, -2));
}

TEST_F(SimulatedCublasLt, RefusesEachPlantedFault) {
  const std::pair<const char*, void (*)(Call&)> faults[] = {
      {"A and B differ", [](Call& c) { c.a.type = CUDA_R_16BF; }},
      {"C and D differ", [](Call& c) { c.c.type = CUDA_R_16F; }},
      {"neither of A's type", [](Call& c) { c.c.type = c.d.type = CUDA_R_16BF; }},
      {"scale type", [](Call& c) { c.operation.scale = CUDA_R_16F; }},
      {"CUB-9942",
       [](Call& c) {
         c.a.type = c.b.type = CUDA_R_16BF;
         c.operation.compute = CUBLAS_COMPUTE_32F_FAST_TF32;
       }},
      {"cudaDataType 1 is not simulated", [](Call& c) { c.a.type = CUDA_R_64F; }},
      {"a scale but no fp8", [](Call& c) { c.operation.scaleA = 16; }},
      {"capability 8.9", useFp8},
      {"cublasLtEpilogue_t 32 is not simulated",
       [](Call& c) { c.operation.epilogue = CUBLASLT_EPILOGUE_GELU; }},
      {"shapes", [](Call& c) { c.operation.transposeB = CUBLAS_OP_T; }},
      {"leading dimension", [](Call& c) { c.b.leading = 2; }},
      {"leading dimension", [](Call& c) { c.c.leading = 0; }},
      {"does not fit 32 bits", [](Call& c) { c.b.leading = int64_t{1} << 31U; }},
      {"SM count target", [](Call& c) { c.operation.smCountTarget = -1; }},
      {"batch counts differ", [](Call& c) { c.a.batch = 2; }},
      {"no bias epilogue", [](Call& c) { c.atBias = 768; }},
      {"bias pointer is not set", [](Call& c) { addBias(c), c.atBias = 0; }},
      {"bias is not aligned", [](Call& c) { addBias(c), c.atBias += 8; }},
      {"bias is not of D's type", [](Call& c) { addBias(c), c.operation.biasType = CUDA_R_16F; }},
      {"A lack the alignment of 256", [](Call& c) { c.preference = {}; }},
      {"A lack the alignment of 8", [](Call& c) { c.preference.alignments[0] = 8, c.atA = 4; }},
      {"workspace is too small", [](Call& c) { c.workspaceBytes = 128; }},
      {"workspace is not aligned", [](Call& c) { c.atWorkspace += 128; }},
      {"B overlaps the workspace", [](Call& c) { c.atWorkspace = c.atB; }},
      {"A overlaps D", [](Call& c) { c.atD = 16; }},
      {"share an address but not a layout", [](Call& c) { c.c.leading = 4; }},
      {"B lies outside", [](Call& c) { c.atB = kBytes - 20; }},
      {"none that the heuristic offered", [](Call& c) { c.candidate = 0; }},
      {"algorithm is null", [](Call& c) { c.candidate = -1; }},
  };
  for (const auto& [message, plant] : faults) {
    Call call;
    plant(call);
    EXPECT_THAT(refusalOf([&] { return enqueue(call); }), HasSubstr(message));
  }
}

TEST_F(SimulatedCublasLt, RefusesAttributesOfTheWrongWidthOrBeyondTheSimulation) {
  Call call;
  const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    return refusalOf([&] {
      return cublasLtMatrixLayoutSetAttribute(opaque<cublasLtMatrixLayout_t>(call.d), attribute,
                                              &value, sizeof value);
    });
  };
  EXPECT_EQ(set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t{2}), "");
  EXPECT_THAT(set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int64_t{2}), HasSubstr("4 bytes, not 8"));
  EXPECT_THAT(set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 2), HasSubstr("8 bytes, not 4"));
  EXPECT_THAT(set(CUBLASLT_MATRIX_LAYOUT_ORDER, CUBLASLT_ORDER_ROW), HasSubstr("not simulated"));
}

} // namespace
} // namespace ingot::sim::cublaslt
