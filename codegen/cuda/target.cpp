#include "codegen/cuda/target.h"

#include "codegen/cuda/nvrtc.h"

#include <fmt/format.h>

namespace ingot::codegen::cuda {
namespace {

struct Architecture {
  int capability;
  int64_t sharedKibibytes;
};

constexpr Architecture kArchitectures[] = {{80, 163},  {86, 99},  {87, 163},  {88, 99},
                                           {89, 99},   {90, 227}, {100, 227}, {103, 227},
                                           {110, 227}, {120, 99}, {121, 99}};

} // namespace

llvm::Expected<Target> Target::named(llvm::StringRef arch) {
  if (llvm::Error error = requireNvrtc())
    return error;
  std::string known;
  for (const auto& [capability, sharedKibibytes] : kArchitectures) {
    const std::string name = fmt::format("sm_{}", capability);
    if (name == arch)
      return Target{name, capability, sharedKibibytes << 10};
    known += (known.empty() ? "" : ", ") + name;
  }
  return llvm::createStringError("unknown GPU architecture '" + arch + "'; choose from: " + known +
                                 ". A later GPU runs the code for an earlier one");
}

} // namespace ingot::codegen::cuda
