#include "tests/simulated_gpu/self_test/gpu.h"

#include <gtest/gtest.h>
#include <nvrtc.h>

#include <cstdlib>
#include <stdexcept>

namespace ingot::sim::test {

void check(CUresult result) {
  if (result != CUDA_SUCCESS)
    throw std::runtime_error("the driver returned " + std::to_string(result));
}

std::string compileToPtx(const std::string& source) {
  const std::string text = "#define PROBE extern \"C\" __global__ void probe\n" + source;
  nvrtcProgram program = nullptr;
  nvrtcCreateProgram(&program, text.c_str(), "probe.cu", 0, nullptr, nullptr);
  const char* options[] = {"-arch=sm_80", "--fmad=false", "-std=c++20"};
  const bool compiled = nvrtcCompileProgram(program, std::size(options), options) == NVRTC_SUCCESS;
  size_t size = 0;
  (compiled ? nvrtcGetPTXSize : nvrtcGetProgramLogSize)(program, &size);
  std::string output(size, '\0');
  (compiled ? nvrtcGetPTX : nvrtcGetProgramLog)(program, output.data());
  nvrtcDestroyProgram(&program);
  if (!compiled)
    throw std::runtime_error(output);
  return output;
}

Outcome outcomeOf(const std::function<CUresult()>& call) {
  testing::internal::CaptureStderr();
  const CUresult result = call();
  return {result, testing::internal::GetCapturedStderr()};
}

Setting::Setting(const char* variable, const std::string& value) : variable_(variable) {
  setenv(variable, value.c_str(), 1);
}

Setting::~Setting() { unsetenv(variable_); }

Gpu::Gpu() {
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  stream = newStream();
}

Gpu::~Gpu() { EXPECT_EQ(cuDevicePrimaryCtxRelease(0), CUDA_SUCCESS); }

CUstream Gpu::newStream() {
  CUstream created = nullptr;
  check(cuStreamCreate(&created, CU_STREAM_NON_BLOCKING));
  return created;
}

CUevent Gpu::newEvent(unsigned flags) {
  CUevent event = nullptr;
  check(cuEventCreate(&event, flags));
  return event;
}

CUdeviceptr Gpu::allocate(size_t bytes) {
  CUdeviceptr address = 0;
  check(cuMemAlloc(&address, bytes));
  return address;
}

CUfunction Gpu::load(const std::string& ptx) {
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  check(cuModuleLoadData(&module, ptx.c_str()));
  check(cuModuleGetFunction(&kernel, module, "probe"));
  return kernel;
}

} // namespace ingot::sim::test
