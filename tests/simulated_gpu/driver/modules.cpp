// The driver API: modules, their functions and kernel launches.

#include "tests/simulated_gpu/driver/call.h"

#include <algorithm>
#include <cstring>

using namespace ingot::sim;

namespace {

void checkLoadable(const Module& module, const Settings& settings) {
  // CUDA 13.0 reads PTX 9.0, and 12.8 reads 8.7.
  const int release = (settings.driverVersion / 1000 * 10) + (settings.driverVersion % 1000 / 10);
  if (module.version() > release - 40)
    throw Fault{CUDA_ERROR_UNSUPPORTED_PTX_VERSION};
  if (module.exclusive() ? module.target() != settings.capability
                         : module.target() > settings.capability)
    throw Fault{CUDA_ERROR_INVALID_PTX};

  for (const Kernel& kernel : module.kernels()) {
    if (kernel.parameters.totalBytes() > kParameterBytes)
      fail(CUDA_ERROR_INVALID_PTX, "kernel {} has {} bytes of parameters, and the limit is {}",
           kernel.name, kernel.parameters.totalBytes(), kParameterBytes);
    if (kernel.shared.totalBytes() > kDefaultSharedBytes)
      fail(CUDA_ERROR_INVALID_PTX,
           "kernel {} has {} bytes of static shared memory, and the limit is {}", kernel.name,
           kernel.shared.totalBytes(), kDefaultSharedBytes);
  }
}

std::string describe(Dim3 size) { return fmt::format("{} x {} x {}", size.x, size.y, size.z); }

/// The limit on registers is not checked: only ptxas knows how many a kernel takes.
void checkLimits(const Function& function, const Launch& launch) {
  const Kernel& kernel = *function.kernel;
  const auto check = [&](std::string_view what, Dim3 size, Dim3 limit) {
    if (size.count() == 0 || size.x > limit.x || size.y > limit.y || size.z > limit.z)
      fail(CUDA_ERROR_INVALID_VALUE, "kernel {}: a {} of {} is empty or exceeds {}", kernel.name,
           what, describe(size), describe(limit));
  };
  check("grid", launch.grid, {0x7fffffff, 65535, 65535});
  check("block", launch.block, {kThreadsPerBlock, kThreadsPerBlock, 64});

  const uint64_t threads = std::min<uint64_t>(
      kThreadsPerBlock, kernel.largestBlock.value_or(Dim3{kThreadsPerBlock}).count());
  if (launch.block.count() > threads)
    fail(CUDA_ERROR_INVALID_VALUE, "kernel {}: a block of {} threads exceeds its limit of {}",
         kernel.name, launch.block.count(), threads);
  if (kernel.requiredBlock && launch.block != *kernel.requiredBlock)
    fail(CUDA_ERROR_INVALID_VALUE, "kernel {}: its block must be {}", kernel.name,
         describe(*kernel.requiredBlock));
  if (launch.dynamicSharedBytes > function.dynamicSharedLimit)
    fail(CUDA_ERROR_INVALID_VALUE,
         "kernel {}: {} bytes of dynamic shared memory exceed its limit of {}", kernel.name,
         launch.dynamicSharedBytes, function.dynamicSharedLimit);
}

/// The sizes come from the kernel; the caller only points at the values.
std::vector<std::byte> copyParameters(const Kernel& kernel, void* const* values) {
  std::vector<std::byte> bytes = poisonedBytes(kernel.parameters.totalBytes());
  if (!values && !bytes.empty())
    fail(CUDA_ERROR_INVALID_VALUE, "kernel {} needs parameters", kernel.name);
  for (const Segments::Segment& parameter : kernel.parameters.all())
    std::memcpy(&bytes[parameter.offset], *values++, parameter.bytes);
  return bytes;
}

} // namespace

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return withContext([&](Context& context) {
    context.requireNoCapture();
    const std::string_view text = static_cast<const char*>(image);
    if (text.starts_with("\177ELF"))
      throw Fault{CUDA_ERROR_NO_BINARY_FOR_GPU};
    CUmodule handle = context.modules.create(std::string(text), context.memory);
    try {
      checkLoadable(context.modules[handle], context.settings);
    } catch (const Fault&) {
      context.modules.destroy(handle);
      throw;
    }
    *module = handle;
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return withContext([&](Context& context) {
    context.requireNoCapture();
    context.drain();
    context.modules.destroy(module);
    std::erase_if(context.functions.all(),
                  [&](const auto& entry) { return entry.second.module == module; });
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return withContext([&](Context& context) {
    const std::vector<Kernel>& kernels = context.modules[module].kernels();
    const auto kernel = std::ranges::find(kernels, name, &Kernel::name);
    if (kernel == kernels.end())
      throw Fault{CUDA_ERROR_NOT_FOUND};
    for (const auto& [handle, known] : context.functions.all()) {
      if (known.kernel == &*kernel) {
        *function = handle;
        return;
      }
    }
    *function = context.functions.create(
        Function{module, &*kernel, kDefaultSharedBytes - kernel->shared.totalBytes()});
  });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return withContext([&](Context& context) {
    Function& function = context.functions[handle];
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) // only a hint
      return;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value < 0)
      fail(CUDA_ERROR_INVALID_VALUE, "cannot set attribute {} to {}", static_cast<int>(attribute),
           value);
    const size_t bytes = function.kernel->shared.totalBytes() + value;
    if (bytes > context.settings.sharedBytesPerBlock())
      fail(CUDA_ERROR_INVALID_VALUE, "kernel {}: {} bytes of shared memory exceed the GPU's {}",
           function.kernel->name, bytes, context.settings.sharedBytesPerBlock());
    function.dynamicSharedLimit = value;
  });
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* size) {
  return withContext([&](Context& context) {
    const std::vector<Segments::Segment>& parameters =
        context.functions[function].kernel->parameters.all();
    if (index >= parameters.size()) // which is how a caller counts them
      throw Fault{CUDA_ERROR_INVALID_VALUE};
    *offset = parameters[index].offset;
    if (size)
      *size = parameters[index].bytes;
  });
}

CUresult cuLaunchKernel(CUfunction handle, unsigned gridX, unsigned gridY, unsigned gridZ,
                        unsigned blockX, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                        CUstream stream, void** parameters, void** extra) {
  return withContext([&](Context& context) {
    if (extra)
      fail(CUDA_ERROR_NOT_SUPPORTED, "parameters in a buffer are not simulated");
    const Function& function = context.functions[handle];
    Launch launch{{gridX, gridY, gridZ},
                  {blockX, blockY, blockZ},
                  sharedBytes,
                  copyParameters(*function.kernel, parameters)};
    checkLimits(function, launch);
    context.enqueue(stream, [&context, handle, launch = std::move(launch)] {
      // By its handle, since a graph may outlive the module.
      const Kernel& kernel = *context.functions[handle].kernel;
      Statistics& statistics = context.statistics[kernel.name];
      ++statistics.launches;
      runGrid(kernel, launch, context.memory, statistics, context.random());
    });
  });
}
