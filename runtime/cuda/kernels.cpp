#include "runtime/cuda/kernels.h"

#include "runtime/base/refuse.h"
#include "runtime/program/reader.h"
#include "runtime/program/require.h"

#include <algorithm>

namespace ingot::cuda {

namespace {

[[noreturn]] void refuseArchitecture(const GpuInfo& gpu, const format::Module& module) {
  refuse("the program was compiled for {}, which the GPU, {}, cannot run; compile it for {}",
         text(module.arch()), gpu.name, gpu.architecture());
}

/// A cubin runs only within its own generation. The driver compiles the PTX for any later one,
/// unless it is for a target such as sm_90a.
DriverHandle<CUmodule> load(const GpuInfo& gpu, const format::Module& module) {
  const bool isExclusive = text(module.arch()).ends_with('a');
  if (isExclusive ? capabilityOf(module) != gpu.capability : capabilityOf(module) > gpu.capability)
    refuseArchitecture(gpu, module);
  DriverHandle<CUmodule> loaded(driver().moduleUnload);
  CUresult status = CUDA_ERROR_NO_BINARY_FOR_GPU;
  if (const std::span image = bytesOf(module.image()); !image.empty()) {
    // ELF wants more alignment than a program gives it.
    const std::vector<std::byte> aligned(image.begin(), image.end());
    status = driver().moduleLoadData.attempt(loaded.slot(), aligned.data());
  }
  if (status == CUDA_ERROR_NO_BINARY_FOR_GPU && !text(module.ptx()).empty())
    status = driver().moduleLoadData.attempt(loaded.slot(), module.ptx()->c_str());

  if (status == CUDA_ERROR_NO_BINARY_FOR_GPU || status == CUDA_ERROR_UNSUPPORTED_PTX_VERSION ||
      status == CUDA_ERROR_JIT_COMPILER_NOT_FOUND)
    refuseArchitecture(gpu, module);
  driver().moduleLoadData.check(status);
  return loaded;
}

} // namespace

Kernels::Kernels(const GpuInfo& gpu, const format::Program& program) {
  for (const format::Module* module : items(program.modules()))
    modules_.push_back(module->device() == format::DeviceKind::Cuda
                           ? load(gpu, *module)
                           : DriverHandle<CUmodule>(driver().moduleUnload));
  for (const format::Kernel* kernel : items(program.kernels()))
    kernels_.push_back(deviceOf(program, *kernel) == format::DeviceKind::Cuda ? find(gpu, *kernel)
                                                                              : Kernel{*kernel});
}

Kernels::Kernel Kernels::find(const GpuInfo& gpu, const format::Kernel& description) const {
  const std::string name(text(description.name()));
  if (description.shared_bytes() > gpu.sharedBytes)
    refuse("the program needs {} of shared memory for a block, and the GPU, {}, has {}; compile it "
           "for {}",
           formatBytes(description.shared_bytes()), gpu.name, formatBytes(gpu.sharedBytes),
           gpu.architecture());

  Kernel kernel = {description};
  const CUresult status = driver().moduleGetFunction.attempt(
      &kernel.function, modules_[description.module_()], name.c_str());
  require(status != CUDA_ERROR_NOT_FOUND, "its code lacks a kernel", name);
  driver().moduleGetFunction.check(status);
  if (description.shared_bytes() > 0)
    driver().funcSetAttribute(kernel.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                              static_cast<int>(description.shared_bytes()));
  size_t offset = 0;
  driver().funcGetParamInfo(kernel.function, 0, &offset, &kernel.parameterBytes);
  return kernel;
}

void Kernels::launch(std::span<const format::Call* const> calls, const Arena& arena,
                     CUstream stream) const {
  const format::Call& first = *calls.front();
  if (first.tasks() == 0)
    return;
  const Kernel& kernel = kernels_[first.kernel()];
  const format::Kernel& description = kernel.description;

  std::vector<CUdeviceptr> addresses(description.calls() * items(first.arguments()).size());
  // The driver takes the size from the kernel, and would read past a parameter that is too short.
  require(addresses.size() * sizeof(CUdeviceptr) == kernel.parameterBytes,
          "a call does not fit its kernel's parameter", text(description.name()));
  auto next = addresses.begin();
  for (const format::Call* call : calls) {
    for (const format::Buffer* argument : items(call->arguments()))
      *next++ = arena.address(*argument);
  }
  void* parameter = addresses.data();
  driver().launchKernel(kernel.function, first.tasks(), calls.size(), 1, description.threads(), 1,
                        1, description.shared_bytes(), stream, &parameter, nullptr);
}

} // namespace ingot::cuda
