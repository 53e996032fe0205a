// The driver API's rules for entry points, contexts, memory, modules and launches.

#include "tests/simulated_gpu/self_test/gpu.h"

#include <cudaTypedefs.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <thread>

namespace ingot::sim::test {
namespace {

/// A kernel that does nothing, so that these tests need no compiler.
std::string emptyKernel(const std::string& signature = "()", const std::string& body = "",
                        const std::string& target = "sm_80") {
  return ".version 9.0 .target " + target + " .address_size 64 .visible .entry probe" + signature +
         "{" + body + " ret; }";
}

CUresult load(const std::string& image) {
  CUmodule module = nullptr;
  return cuModuleLoadData(&module, image.c_str());
}

void* find(const char* name, int version) {
  void* address = &version;
  check(cuGetProcAddress(name, &address, version, CU_GET_PROC_ADDRESS_DEFAULT, nullptr));
  return address;
}

TEST(SimulatedDriver, LooksUpBaseNamesByVersion) {
  EXPECT_EQ(find("cuMemAlloc", 13000), reinterpret_cast<void*>(cuMemAlloc_v2));
  EXPECT_EQ(find("cuMemAlloc_v2", 13000), nullptr);
  EXPECT_EQ(find("cuMemcpyHtoD", 13000), nullptr);
  EXPECT_EQ(find("cuFuncGetParamInfo", 12030), nullptr);
  void* address = nullptr;
  EXPECT_EQ(cuGetProcAddress("cuInit", &address, 13010, 0, nullptr), CUDA_ERROR_INVALID_VALUE);
}

TEST(SimulatedDriver, Version13000AddsAContextArgument) {
  const Gpu gpu;
  EXPECT_EQ(find("cuCtxSynchronize", 12090), reinterpret_cast<void*>(cuCtxSynchronize));
  EXPECT_EQ(find("cuCtxGetDevice", 13000), reinterpret_cast<void*>(cuCtxGetDevice_v2));
  const auto synchronize =
      reinterpret_cast<PFN_cuCtxSynchronize_v13000>(find("cuCtxSynchronize", 13000));
  EXPECT_EQ(synchronize(gpu.context), CUDA_SUCCESS);
  EXPECT_EQ(synchronize(reinterpret_cast<CUcontext>(gpu.stream)), CUDA_ERROR_INVALID_CONTEXT);
}

TEST(SimulatedDriver, PlaysAMachineWithoutAGpu) {
  const Setting devices("INGOT_SIM_DEVICES", "0");
  EXPECT_EQ(cuInit(0), CUDA_ERROR_NO_DEVICE);
  CUdevice device = 0;
  EXPECT_EQ(cuDeviceGet(&device, 0), CUDA_ERROR_NOT_INITIALIZED);
}

TEST(SimulatedDriver, RefusesAMalformedSetting) {
  const Setting memory("INGOT_SIM_MEMORY_BYTES", "4G");
  EXPECT_EQ(cuInit(0), CUDA_ERROR_INVALID_VALUE);
}

TEST(SimulatedDriver, NeedsACurrentContextOnEveryThread) {
  const Gpu gpu;
  std::thread([&] {
    EXPECT_EQ(cuStreamSynchronize(gpu.stream), CUDA_ERROR_INVALID_CONTEXT);
    check(cuCtxSetCurrent(gpu.context));
    EXPECT_EQ(cuStreamSynchronize(gpu.stream), CUDA_SUCCESS);
  }).join();
}

TEST(SimulatedDriver, RefusesStaleHandlesAndTheDefaultStream) {
  const Gpu gpu;
  CUstream stream = Gpu::newStream();
  check(cuStreamDestroy(stream));
  EXPECT_EQ(cuStreamSynchronize(stream), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cuMemsetD8Async(Gpu::allocate(1), 0, 1, nullptr), CUDA_ERROR_INVALID_HANDLE);
}

TEST(SimulatedDriver, MemoryIsPoisonedAndLimited) {
  const Setting memory("INGOT_SIM_MEMORY_BYTES", "1000");
  const Gpu gpu;
  CUdeviceptr address = Gpu::allocate(600);
  EXPECT_EQ(address % 512, 256);
  EXPECT_TRUE(std::isnan(gpu.download<float>(address + 596, 1)[0]));
  EXPECT_TRUE(std::isnan(*Gpu::pin<float>()));

  CUdeviceptr second = 0;
  EXPECT_EQ(cuMemAlloc(&second, 401), CUDA_ERROR_OUT_OF_MEMORY);
  check(cuMemFree(address));
  EXPECT_EQ(cuMemFree(address), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemAlloc(&second, 1000), CUDA_SUCCESS);
}

TEST(SimulatedDriver, CopiesAndFillsAreChecked) {
  const Gpu gpu;
  const CUdeviceptr address = gpu.upload<uint32_t>({1, 2, 3, 4});
  check(cuMemsetD8Async(address, 0xab, 3, gpu.stream));
  check(cuMemsetD16Async(address + 6, 0x1234, 1, gpu.stream));
  check(cuMemcpyDtoDAsync(address + 12, address, 4, gpu.stream));
  EXPECT_EQ(gpu.download<uint32_t>(address, 4),
            (std::vector<uint32_t>{0xababab, 0x12340002, 3, 0xababab}));

  std::array<char, 16> pageable = {};
  for (const CUresult result : {cuMemcpyHtoDAsync(address, pageable.data(), 16, gpu.stream),
                                cuMemcpyDtoHAsync(Gpu::pin<char>(15), address, 16, gpu.stream),
                                cuMemcpyHtoDAsync(address + 1, Gpu::pin<char>(16), 16, gpu.stream),
                                cuMemcpyDtoDAsync(address + 4, address, 8, gpu.stream),
                                cuMemsetD32Async(address, 0, 5, gpu.stream),
                                cuMemsetD32Async(address + 2, 0, 1, gpu.stream)})
    EXPECT_EQ(result, CUDA_ERROR_INVALID_VALUE);
}

TEST(SimulatedDriver, LoadsOnlyPtxThatTheGpuCanRun) {
  const Setting capability("INGOT_SIM_COMPUTE_CAPABILITY", "100");
  const Gpu gpu;
  EXPECT_EQ(load(emptyKernel("()", "", "sm_90")), CUDA_SUCCESS);
  EXPECT_EQ(load(emptyKernel("()", "", "sm_90a")), CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(load(emptyKernel("()", "", "sm_120")), CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(load("\177ELF"), CUDA_ERROR_NO_BINARY_FOR_GPU);
  EXPECT_EQ(load(emptyKernel("()", "{")), CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(load(emptyKernel("(.param .b8 p[32764])", ".shared .b8 s[49152];")), CUDA_SUCCESS);
  EXPECT_EQ(load(emptyKernel("(.param .b8 p[32765])")), CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(load(emptyKernel("()", ".shared .b8 s[49153];")), CUDA_ERROR_INVALID_PTX);
}

TEST(SimulatedDriver, AnOldDriverCannotReadNewPtx) {
  const Setting version("INGOT_SIM_DRIVER_VERSION", "12080");
  const Gpu gpu;
  EXPECT_EQ(load(emptyKernel()), CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
}

TEST(SimulatedDriver, DescribesParameters) {
  const Gpu gpu;
  CUfunction kernel = Gpu::load(emptyKernel("(.param .u32 n, .param .align 8 .b8 calls[48])"));
  size_t offset = 0;
  size_t size = 0;
  check(cuFuncGetParamInfo(kernel, 1, &offset, &size));
  EXPECT_EQ(std::pair(offset, size), (std::pair<size_t, size_t>(8, 48)));
  EXPECT_EQ(cuFuncGetParamInfo(kernel, 2, &offset, &size), CUDA_ERROR_INVALID_VALUE);
}

TEST(SimulatedDriver, EnforcesLaunchLimits) {
  const Gpu gpu;
  CUfunction kernel = Gpu::load(emptyKernel());
  using Size = std::array<unsigned, 3>;
  const auto accepts = [&](Size grid, Size block) {
    const Outcome outcome = outcomeOf([&] {
      return cuLaunchKernel(kernel, grid[0], grid[1], grid[2], block[0], block[1], block[2], 0,
                            gpu.stream, nullptr, nullptr);
    });
    EXPECT_EQ(outcome.message.find("kernel probe") == std::string::npos,
              outcome.result == CUDA_SUCCESS);
    return outcome.result == CUDA_SUCCESS;
  };
  const Size one = {1, 1, 1};
  EXPECT_TRUE(accepts({0x7fffffff, 65535, 65535}, {16, 1, 64}));
  for (const Size grid : {Size{0x80000000, 1, 1}, {1, 65536, 1}, {1, 1, 65536}, {1, 0, 1}})
    EXPECT_FALSE(accepts(grid, one));
  for (const Size block : {Size{1025, 1, 1}, {33, 32, 1}, {1, 1, 65}, {0, 1, 1}})
    EXPECT_FALSE(accepts(one, block));

  kernel = Gpu::load(emptyKernel("() .maxntid 128, 1, 1"));
  EXPECT_TRUE(accepts(one, {64, 2, 1}));
  EXPECT_FALSE(accepts(one, {129, 1, 1}));
  kernel = Gpu::load(emptyKernel("() .maxntid 2048, 1, 1"));
  EXPECT_FALSE(accepts(one, {1024, 2, 1}));
  kernel = Gpu::load(emptyKernel("() .reqntid 64, 1, 1"));
  EXPECT_TRUE(accepts(one, {64, 1, 1}));
  EXPECT_FALSE(accepts(one, {32, 1, 1}));
}

TEST(SimulatedDriver, MoreSharedMemoryNeedsOptingIn) {
  for (const auto& [capability, kib] : {std::pair(80, 163), {86, 99}, {90, 227}, {120, 99}}) {
    const Setting setting("INGOT_SIM_COMPUTE_CAPABILITY", std::to_string(capability));
    const Gpu gpu;
    CUfunction kernel = Gpu::load(emptyKernel("()", ".shared .b8 s[1024];"));
    const auto optIn = [&](int bytes) {
      return cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
    };
    const unsigned most = (kib - 1) << 10;
    EXPECT_EQ(gpu.launch(kernel, {.sharedBytes = 47 << 10}), CUDA_SUCCESS);
    EXPECT_EQ(gpu.launch(kernel, {.sharedBytes = (47 << 10) + 1}), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(optIn(most + 1), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(optIn(most), CUDA_SUCCESS);
    EXPECT_EQ(gpu.launch(kernel, {.sharedBytes = most}), CUDA_SUCCESS);
  }
}

} // namespace
} // namespace ingot::sim::test
