#include "runtime/cuda/cublaslt.h"

#include "runtime/base/refuse.h"

#include <dlfcn.h>

namespace ingot::cuda {

namespace {

constexpr const char* kLibrary = "libcublasLt.so.13";

} // namespace

template <> std::string describe(cublasStatus_t status) {
  return reinterpret_cast<decltype(&cublasLtGetStatusName)>(
      findInCublasLt("cublasLtGetStatusName"))(status);
}

void* findInCublasLt(const char* name) {
  static void* const library = openToolkitLibrary(kLibrary);
  if (!library)
    refuse("cannot use CUDA: {} is missing; install the cuBLAS of CUDA 13, and name its place in "
           "LD_LIBRARY_PATH or CUDA_HOME",
           kLibrary);
  void* address = dlsym(library, name);
  if (!address)
    refuse("cannot use CUDA: {} lacks {}; install the cuBLAS of CUDA 13", kLibrary, name);
  return address;
}

std::string cublasLtRelease() {
  const size_t version =
      reinterpret_cast<decltype(&cublasLtGetVersion)>(findInCublasLt("cublasLtGetVersion"))();
  return fmt::format("cuBLASLt {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

const CublasLt& cublasLt() {
  static const CublasLt functions;
  return functions;
}

} // namespace ingot::cuda
