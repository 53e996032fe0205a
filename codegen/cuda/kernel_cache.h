// Keeps what NVRTC has compiled. Programs of one model share most kernels, whatever their layout or
// their memory budget.
#pragma once

#include "codegen/cuda/nvrtc/nvrtc.h"
#include "runtime/base/cache_folder.h"

namespace ingot::codegen::cuda {

class KernelCache {
public:
  /// It keeps nothing unless the target `keepsKernels` and there is a cache. NVRTC must be loaded.
  explicit KernelCache(const Target& target);

  /// `compileSource` for the kernel `name`, such as "k003_loop". Several threads may call it at
  /// once.
  llvm::Expected<Binary> compile(const std::string& source, const std::string& name) const;
  /// Brings the folder back within its limit.
  void trim() const;

private:
  const Target& target_;
  std::optional<CacheFolder> folder_;
  /// All that a binary depends on, besides its source.
  std::string compiler_;
};

} // namespace ingot::codegen::cuda
