#include "runtime/cuda/nccl.h"

#include "runtime/base/refuse.h"

#include <dlfcn.h>

namespace ingot::cuda {

namespace {

constexpr const char* kLibrary = "libnccl.so.2";
/// As NCCL_VERSION_CODE has it. Earlier releases may misread a later header's ncclConfig_t.
constexpr int kOldestVersion = 21800;

[[noreturn]] void refuseNccl(std::string_view fault) {
  refuse("cannot use several GPUs: {} {}; install NCCL 2.18 or later, and name its place in "
         "LD_LIBRARY_PATH or CUDA_HOME",
         kLibrary, fault);
}

} // namespace

template <> std::string describe(ncclResult_t status) {
  const auto meaning =
      reinterpret_cast<decltype(&ncclGetErrorString)>(findInNccl("ncclGetErrorString"));
  const auto detail = reinterpret_cast<decltype(&ncclGetLastError)>(findInNccl("ncclGetLastError"));
  return fmt::format("\"{}\" ({})", meaning(status), detail(nullptr));
}

void* findInNccl(const char* name) {
  static void* const library = openToolkitLibrary(kLibrary);
  if (!library)
    refuseNccl("is missing");
  void* address = dlsym(library, name);
  if (!address)
    refuseNccl(fmt::format("lacks {}", name));
  return address;
}

Nccl::Nccl() {
  int version = 0;
  getVersion(&version);
  if (version < kOldestVersion)
    refuseNccl(fmt::format("is of release {}.{}", version / 10000, version / 100 % 100));
}

const Nccl& nccl() {
  static const Nccl functions;
  return functions;
}

} // namespace ingot::cuda
