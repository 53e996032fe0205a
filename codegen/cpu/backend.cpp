// On a CPU a launch is one command, and all kernels are one shared object.

#include "codegen/cpu/backend.h"

#include "codegen/cpu/library.h"
#include "codegen/cpu/lowering.h"
#include "codegen/cpu/streaming.h"

#include <llvm/ADT/StringMap.h>

namespace ingot::codegen {
namespace {

/// Lets the loads of a stencil's taps share the pointer to the first tap. That saves registers, and
/// neighbouring points can see that they load the same elements.
void sharePointers(Kernel& kernel) {
  constexpr int kLeastTaps = 4;
  for (Leaf& leaf : kernel.leaves) {
    if (leaf.kind != Leaf::Kind::load || kernel.anchor)
      continue;
    const Argument own = kernel.arguments[leaf.argument];
    auto isTap = [&](const Argument& other) { return other.tensor == own.tensor; };
    if (llvm::count_if(kernel.arguments, isTap) < kLeastTaps)
      continue;
    for (auto [number, other] : llvm::enumerate(kernel.arguments))
      if (isTap(other) && other.offset < kernel.arguments[leaf.argument].offset)
        leaf.argument = number;
    leaf.at.offset += own.offset - kernel.arguments[leaf.argument].offset;
  }
}

class CpuBackend final : public Backend {
public:
  CpuBackend(mlir::MLIRContext& context, cpu::Target target, bool planOnly)
      : context_(context), target_(std::move(target)), planOnly_(planOnly) {
    cpu::loadKernelDialects(context);
  }

  void addLaunch(std::vector<Job> jobs, format::EntryT& entry) override {
    format::CommandT& command = append(entry.commands);
    format::LaunchT launch;
    for (Job& job : jobs) {
      command.flops += job.flops;
      command.bytes += job.bytes;
      sharePointers(job.kernel);
      const std::string key =
          job.kernel.fingerprint() + (cpu::streamsResults(job.kernel, target_) ? "streams" : "");
      const auto [known, isNew] = fingerprints_.try_emplace(key, kernels_.size());
      if (isNew)
        kernels_.push_back(std::move(job.kernel));
      job.call->kernel = known->second;
      calls_.push_back(job.call.get());
      launch.calls.push_back(std::move(job.call));
    }
    command.action.Set(std::move(launch));
  }

  llvm::Error finish(format::ProgramT& program, const SourceObserver& observer) override {
    using enum cpu::Library::Extent;
    const cpu::Library::Extent withCode = observer ? codeAndSources : code;
    llvm::Expected<cpu::Library> library =
        cpu::Library::compile(context_, kernels_, target_, planOnly_ ? sizes : withCode);
    if (!library)
      return library.takeError();
    program.spaces.back()->scratch_bytes = library->scratchBytes;
    const auto firstKernel = static_cast<uint32_t>(program.kernels.size());
    format::ModuleT& module = append(program.modules);
    module.machine = target_.machine;
    module.arch = target_.arch;
    module.features = std::move(library->features);
    module.image = std::move(library->image);
    for (const cpu::Library::Function& function : library->functions) {
      format::KernelT& kernel = append(program.kernels);
      kernel.module_ = program.modules.size() - 1;
      kernel.name = function.name;
    }
    for (const auto& [name, source] : library->sources)
      observer(name + ".ll", source);
    for (format::CallT* call : calls_) {
      call->tasks = library->functions[call->kernel].tasks;
      call->kernel += firstKernel;
    }
    return llvm::Error::success();
  }

private:
  mlir::MLIRContext& context_;
  cpu::Target target_;
  bool planOnly_;
  /// The distinct kernels, which calls name by position.
  std::vector<Kernel> kernels_;
  llvm::StringMap<uint32_t> fingerprints_;
  /// All calls, which learn their number of tasks once the kernels are compiled.
  std::vector<format::CallT*> calls_;
};

} // namespace

std::unique_ptr<Backend> makeBackend(mlir::ModuleOp module, const cpu::Target& target,
                                     bool planOnly) {
  return std::make_unique<CpuBackend>(*module.getContext(), target, planOnly);
}

} // namespace ingot::codegen
