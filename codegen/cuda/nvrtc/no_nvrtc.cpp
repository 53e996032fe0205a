#include "codegen/cuda/nvrtc/nvrtc.h"

namespace ingot::codegen::cuda {

llvm::Error requireNvrtc() {
  return llvm::createStringError("this build of Ingot has no CUDA back end: install the CUDA 13 "
                                 "toolkit and build again with -DINGOT_CUDA=ON");
}

llvm::Expected<Binary> compileSource(const std::string& /*source*/, const std::string& /*file*/,
                                     const Target& /*target*/) {
  return requireNvrtc();
}

} // namespace ingot::codegen::cuda
