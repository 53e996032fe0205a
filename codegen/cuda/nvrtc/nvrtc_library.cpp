#include "codegen/cuda/nvrtc/nvrtc_library.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <variant>
#include <vector>

namespace ingot::codegen::cuda {
namespace {

constexpr int kMajorVersion = 13;

std::vector<std::string> candidates() {
  if (const char* chosen = std::getenv("INGOT_NVRTC"); chosen && *chosen != '\0')
    return {chosen};
  std::vector<std::string> paths = {"", INGOT_CUDA_LIBRARIES "/", "/usr/local/cuda/lib64/"};
  if (const char* home = std::getenv("CUDA_HOME"); home && *home != '\0')
    paths.insert(paths.begin(), {fmt::format("{}/lib64/", home), fmt::format("{}/lib/", home)});
  for (std::string& path : paths)
    path += fmt::format("libnvrtc.so.{}", kMajorVersion);
  return paths;
}

/// Returns whether the library has all the functions.
bool findFunctions(void* library, Nvrtc& nvrtc) {
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    return function != nullptr;
  };
  return find(nvrtc.version, "nvrtcVersion") && find(nvrtc.getErrorString, "nvrtcGetErrorString") &&
         find(nvrtc.createProgram, "nvrtcCreateProgram") &&
         find(nvrtc.destroyProgram, "nvrtcDestroyProgram") &&
         find(nvrtc.compileProgram, "nvrtcCompileProgram") &&
         find(nvrtc.getProgramLogSize, "nvrtcGetProgramLogSize") &&
         find(nvrtc.getProgramLog, "nvrtcGetProgramLog") &&
         find(nvrtc.getCubinSize, "nvrtcGetCUBINSize") && find(nvrtc.getCubin, "nvrtcGetCUBIN") &&
         find(nvrtc.getPtxSize, "nvrtcGetPTXSize") && find(nvrtc.getPtx, "nvrtcGetPTX");
}

/// NVRTC opens this library by name, which outside the system's folders works only once it is
/// loaded. If it is not beside NVRTC, NVRTC's own search and message are what is left.
void loadBuiltins(const Nvrtc& nvrtc, int minorVersion) {
  Dl_info info = {};
  if (dladdr(reinterpret_cast<void*>(nvrtc.version), &info) == 0)
    return;
  std::filesystem::path path = info.dli_fname;
  path.replace_filename(fmt::format("libnvrtc-builtins.so.{}.{}", kMajorVersion, minorVersion));
  dlopen(path.c_str(), RTLD_NOW);
}

/// NVRTC's functions, or the reason why they cannot be loaded. The library stays for the life of
/// the process.
std::variant<Nvrtc, std::string> load() {
  std::string failure;
  for (const std::string& path : candidates()) {
    void* library = dlopen(path.c_str(), RTLD_NOW);
    if (!library) {
      failure = dlerror();
      continue;
    }
    Nvrtc nvrtc = {};
    int major = 0;
    int minor = 0;
    if (!findFunctions(library, nvrtc) || nvrtc.version(&major, &minor) != NVRTC_SUCCESS ||
        major != kMajorVersion)
      return fmt::format("'{}' is something else", path);
    loadBuiltins(nvrtc, minor);
    return nvrtc;
  }
  return failure;
}

} // namespace

llvm::Expected<const Nvrtc&> loadNvrtc() {
  static const std::variant<Nvrtc, std::string> kLoaded = load();
  if (const auto* failure = std::get_if<std::string>(&kLoaded))
    return llvm::createStringError(
        fmt::format("compiling for a GPU needs the NVRTC of CUDA {}: {}; install the toolkit, and "
                    "set CUDA_HOME to its folder or INGOT_NVRTC to the library",
                    kMajorVersion, *failure));
  return std::get<Nvrtc>(kLoaded);
}

} // namespace ingot::codegen::cuda
