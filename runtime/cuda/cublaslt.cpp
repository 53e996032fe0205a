#include "runtime/cuda/cublaslt.h"

#include "runtime/refuse.h"

#include <dlfcn.h>

#include <cstdlib>

namespace ingot::cuda {

namespace {

constexpr std::string_view kLibrary = "libcublasLt.so.13";

/// Where the system looks for libraries, and then in the toolkit.
void* openLibrary() {
  const char* variable = std::getenv("CUDA_HOME");
  const std::string toolkit = variable ? variable : "/usr/local/cuda";
  for (const std::string& folder : {std::string(), toolkit + "/lib64/", toolkit + "/lib/"}) {
    if (void* library = dlopen((folder + std::string(kLibrary)).c_str(), RTLD_NOW | RTLD_LOCAL))
      return library;
  }
  refuse("cannot use CUDA: {} is missing; install the cuBLAS of CUDA 13, and name its place in "
         "LD_LIBRARY_PATH or CUDA_HOME",
         kLibrary);
}

} // namespace

template <> std::string describe(cublasStatus_t status) {
  return reinterpret_cast<decltype(&cublasLtGetStatusName)>(
      findInCublasLt("cublasLtGetStatusName"))(status);
}

void* findInCublasLt(const char* name) {
  static void* const library = openLibrary();
  void* address = dlsym(library, name);
  if (!address)
    refuse("cannot use CUDA: {} lacks {}; install the cuBLAS of CUDA 13", kLibrary, name);
  return address;
}

const CublasLt& cublasLt() {
  static const CublasLt functions;
  return functions;
}

} // namespace ingot::cuda
