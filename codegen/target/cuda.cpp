#include "codegen/target/cuda.h"

#include "runtime/base/gpus.h"

#include <llvm/ADT/StringRef.h>

namespace ingot::codegen::cuda {
namespace {

struct Architecture {
  llvm::StringLiteral name;
  int capability;
  int64_t sharedKibibytes;
  bool hasWarpgroups = false;
};

constexpr Architecture kArchitectures[] = {
    {"sm_80", 80, 163},   {"sm_86", 86, 99},    {"sm_87", 87, 163},        {"sm_88", 88, 99},
    {"sm_89", 89, 99},    {"sm_90", 90, 227},   {"sm_90a", 90, 227, true}, {"sm_100", 100, 227},
    {"sm_103", 103, 227}, {"sm_110", 110, 227}, {"sm_120", 120, 99},       {"sm_121", 121, 99}};

} // namespace

llvm::Expected<Target> Target::named(llvm::StringRef arch) {
  if (const GpuPeaks* gpu = arch.starts_with("sm_") ? nullptr : gpuNamed(arch)) {
    Target target = llvm::cantFail(named(gpu->arch));
    target.gpu = gpu->key;
    return target;
  }
  std::string known;
  for (const auto& [name, capability, sharedKibibytes, hasWarpgroups] : kArchitectures) {
    if (name == arch)
      return Target{name.str(), capability, sharedKibibytes << 10, hasWarpgroups};
    known += (known.empty() ? "" : ", ") + name.str();
  }
  for (const GpuPeaks& gpu : kGpus)
    known.append(", ").append(gpu.key);
  return llvm::createStringError("unknown GPU architecture '" + arch + "'; choose from: " + known +
                                 ". A later GPU runs the code for an earlier one, but for sm_90a");
}

} // namespace ingot::codegen::cuda
