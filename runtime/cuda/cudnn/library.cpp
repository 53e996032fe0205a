#include "runtime/cuda/cudnn/library.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <array>

namespace ingot::cuda {

namespace {

constexpr const char* kLibrary = "libcudnn.so.9";
/// The oldest that has been shown our graphs, as 10000 major + 100 minor + patch.
constexpr size_t kOldestVersion = 91900;

template <class Pointer> Pointer find(const char* name) {
  return reinterpret_cast<Pointer>(findInCudnn(name));
}

std::string nameOf(size_t version) {
  return fmt::format("cuDNN {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

} // namespace

template <> std::string describe(cudnnStatus_t status) {
  return find<decltype(&cudnnGetErrorString)>("cudnnGetErrorString")(status);
}

void requireOfCudnn(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS)
    return;
  std::array<char, 256> reason = {};
  find<decltype(&cudnnGetLastErrorString)>("cudnnGetLastErrorString")(reason.data(),
                                                                      reason.size() - 1);
  throw CudnnRefusal(fmt::format("cuDNN says {}: {}", describe(status), reason.data()));
}

void* findInCudnn(const char* name) {
  static void* const library = openToolkitLibrary(kLibrary);
  if (!library)
    throw CudnnRefusal(fmt::format("{} is in neither LD_LIBRARY_PATH nor CUDA_HOME", kLibrary));
  void* address = dlsym(library, name);
  if (!address)
    throw CudnnRefusal(fmt::format("{} lacks {}", kLibrary, name));
  return address;
}

const Cudnn& cudnn() {
  static const Cudnn functions;
  return functions;
}

std::string cudnnName() {
  const size_t version = find<decltype(&cudnnGetVersion)>("cudnnGetVersion")();
  if (version < kOldestVersion)
    throw CudnnRefusal(fmt::format("{} is older than {}", nameOf(version), nameOf(kOldestVersion)));
  return nameOf(version);
}

} // namespace ingot::cuda
