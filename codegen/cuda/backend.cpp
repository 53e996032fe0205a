// Turns launches into CUDA commands. A matmul goes to cuBLASLt where it can, and the fusions of a
// launch that share a kernel become one grid.

#include "codegen/cuda/backend.h"

#include "codegen/cuda/along/along.h"
#include "codegen/cuda/attention/attention.h"
#include "codegen/cuda/emitters.h"
#include "codegen/cuda/gemm.h"
#include "codegen/cuda/kernel_cache.h"
#include "codegen/cuda/library_attention.h"
#include "codegen/cuda/reductions/reductions.h"
#include "ir/module.h"

#include <fmt/format.h>
#include <ingot/stop.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/StringMap.h>
#include <mlir/IR/Threading.h>

#include <deque>

namespace ingot::codegen {
namespace cuda {
namespace {

/// Each launch copies all of its kernel's parameters, so they are kept far below the driver's
/// limit.
constexpr size_t kParameterBytes = 4096;

std::vector<Grid> emitGrids(const Kernel& kernel, SumOrder order, const Target& target) {
  switch (kernel.kind) {
  case ir::FusionKind::loop:
    return {emitLoop(kernel)};
  case ir::FusionKind::row:
    if (llvm::any_of(kernel.reductions,
                     [&](const Reduction& each) { return kernel.crossesRows(each.result); }))
      return {emitRowBlocks(kernel)};
    return {emitRowReduction(kernel, order, target)};
  case ir::FusionKind::column:
    return {emitColumnReduction(kernel, order)};
  case ir::FusionKind::matmul:
  case ir::FusionKind::grouped:
    return {emitMatmul(kernel)};
  case ir::FusionKind::gather_along:
    return {emitGatherAlong(kernel)};
  case ir::FusionKind::scatter_along:
    return {emitScatterAlong(kernel)};
  case ir::FusionKind::cumulate:
    return {emitCumulate(kernel)};
  case ir::FusionKind::argsort:
    return {emitArgsort(kernel)};
  case ir::FusionKind::gather:
    return {emitGather(kernel)};
  case ir::FusionKind::scatter:
    return {emitScatter(kernel)};
  case ir::FusionKind::update:
    return {mlir::isa<ir::UpdateSliceOp>(kernel.anchor) ? emitUpdate(kernel)
                                                        : emitRowUpdate(kernel)};
  case ir::FusionKind::attention:
    return emitAttention(kernel, target);
  }
  llvm_unreachable("unknown kind of fusion");
}

/// The CUDA kernels that serve all fusions with one fingerprint.
struct Code {
  Kernel kernel;
  std::vector<Grid> grids;
  /// The grids are the program's kernels from this one on.
  uint32_t firstKernel = 0;
  size_t mostCalls = 1;
};

/// One kernel on its way to a binary.
struct Module {
  void compile(const KernelCache& cache) {
    do {
      source = sourceOf(kernel, grid, description.name, description.calls);
      if (llvm::Error failure = cache.compile(source, description.name).moveInto(binary))
        error = llvm::toString(std::move(failure));
    } while (error.empty() && binary.spills && relieveRegisters());
  }

  /// False if no way is left.
  bool relieveRegisters() {
    if (grid.residentBlocks > 1) {
      --grid.residentBlocks;
      return true;
    }
    grid.body = std::exchange(grid.leanerBody, {});
    return !grid.body.empty();
  }

  std::string file() const { return description.name + ".cu"; }

  const Kernel& kernel;
  Grid grid;
  const format::KernelT& description;
  std::string source = {};
  Binary binary = {};
  std::string error = {};
};

class CudaBackend final : public Backend {
public:
  CudaBackend(mlir::ModuleOp module, Target target, bool planOnly)
      : module_(module), target_(std::move(target)), planOnly_(planOnly) {}

  void addLaunch(std::vector<Job> jobs, format::EntryT& entry) override {
    llvm::MapVector<Code*, llvm::SmallVector<Job*>> byCode;
    for (Job& job : jobs) {
      std::optional<format::GemmT> gemm = gemmFor(job);
      std::optional<format::AttentionT> attention = libraryAttentionFor(job);
      Code& code = codeFor(job);
      if (attention) {
        for (size_t grid = 0; grid < code.grids.size(); ++grid)
          attention->fallback.push_back(callOf(job, code, grid));
        attentionBytes_ = std::max(attentionBytes_, workspaceBytes(*attention));
        addCommand(entry, &job, 1).action.Set(std::move(*attention));
        continue;
      }
      if (!gemm) {
        byCode[&code].push_back(&job);
        continue;
      }
      gemm->fallback = callOf(job, code, 0);
      addCommand(entry, &job, 1).action.Set(std::move(*gemm));
      usesLibrary_ = true;
    }
    for (auto& [code, sharing] : byCode) {
      const size_t fit = kParameterBytes / sizeof(uint64_t) / code->kernel.arguments.size();
      const size_t most = std::max<size_t>(fit, 1);
      for (size_t first = 0; first < sharing.size(); first += most)
        addGrids(entry, *code, llvm::ArrayRef(sharing).drop_front(first).take_front(most));
    }
  }

  llvm::Error finish(format::ProgramT& program, const SourceObserver& observer) override {
    format::SpaceT& space = *program.spaces.front();
    space.device = format::DeviceKind::Cuda;
    space.workspace_bytes = (usesLibrary_ ? workspaceBytes(target_) : 0) + attentionBytes_;
    space.attention_bytes = attentionBytes_;

    std::vector<Module> modules;
    for (const Code& code : codes_) {
      for (const Grid& grid : code.grids) {
        format::KernelT& kernel = append(program.kernels);
        kernel.module_ = modules.size();
        kernel.name = fmt::format("k{:03}_{}{}{}", modules.size(),
                                  ir::stringifyFusionKind(code.kernel.kind).str(),
                                  grid.role.empty() ? "" : "_", grid.role);
        kernel.threads = grid.threads;
        kernel.shared_bytes = grid.sharedBytes;
        kernel.calls = code.mostCalls;
        if (grid.blocks > INT32_MAX)
          return llvm::createStringError(
              fmt::format("a kernel over {} needs {} blocks, more than CUDA allows in a grid",
                          ir::describe(code.kernel.space), grid.blocks));
        modules.push_back({code.kernel, grid, kernel});
      }
    }
    return addModules(program, modules, observer);
  }

private:
  /// Takes the job's kernel if it is the first of its kind.
  Code& codeFor(Job& job) {
    // The update and its gradient norm give the same bits on every device.
    const SumOrder order =
        ir::phaseOf(job.fusion->getParentOfType<ir::Function>()) == ir::Phase::apply
            ? SumOrder::portable
            : SumOrder::fastest;
    std::string key = job.kernel.fingerprint();
    if (job.kernel.axis && order == SumOrder::portable)
      key += "portable";
    for (const Argument& argument : job.kernel.arguments)
      key += fmt::format(" {}", alignmentOf(argument));
    Code*& code = byFingerprint_[key];
    if (!code) {
      std::vector<Grid> grids = emitGrids(job.kernel, order, target_);
      code = &codes_.emplace_back(std::move(job.kernel), std::move(grids), kernelCount_);
      kernelCount_ += code->grids.size();
    }
    return *code;
  }

  static std::unique_ptr<format::CallT> callOf(const Job& job, const Code& code, size_t grid) {
    auto call = std::make_unique<format::CallT>(*job.call);
    call->kernel = code.firstKernel + grid;
    call->tasks = code.grids[grid].blocks;
    return call;
  }

  /// One of `parts` commands that do the jobs' work between them.
  static format::CommandT& addCommand(format::EntryT& entry, llvm::ArrayRef<Job*> jobs,
                                      size_t parts) {
    format::CommandT& command = append(entry.commands);
    command.device = format::DeviceKind::Cuda;
    for (const Job* job : jobs) {
      command.flops += job->flops / parts;
      command.bytes += job->bytes / parts;
    }
    return command;
  }

  static void addGrids(format::EntryT& entry, Code& code, llvm::ArrayRef<Job*> jobs) {
    code.mostCalls = std::max(code.mostCalls, jobs.size());
    for (size_t grid = 0; grid < code.grids.size(); ++grid) {
      format::LaunchT launch;
      for (const Job* job : jobs)
        launch.calls.push_back(callOf(*job, code, grid));
      addCommand(entry, jobs, code.grids.size()).action.Set(std::move(launch));
    }
  }

  /// Compiles on all cores, each kernel as a module of its own.
  llvm::Error addModules(format::ProgramT& program, llvm::MutableArrayRef<Module> modules,
                         const SourceObserver& observer) {
    // The threads end with the compilation: a library should leave none behind.
    mlir::MLIRContext& context = *module_.getContext();
    const KernelCache cache(target_);
    context.enableMultithreading();
    const std::stop_token stop = StopScope::current();
    mlir::parallelForEach(&context, modules, [&](Module& each) {
      if (stop.stop_requested())
        each.error = StopScope::kMessage;
      else if (!planOnly_)
        each.compile(cache);
    });
    context.disableMultithreading();
    cache.trim();

    for (Module& each : modules) {
      // A source is of most use when NVRTC refuses it. Its first line says how to compile it.
      if (observer)
        observer(each.file(),
                 fmt::format("// nvrtc {}\n{}", fmt::join(optionsFor(target_), " "), each.source));
      if (!each.error.empty())
        return llvm::createStringError(each.error);
      format::ModuleT& module = append(program.modules);
      module.device = format::DeviceKind::Cuda;
      module.machine = "nvptx64";
      module.arch = target_.arch;
      module.gpu = target_.gpu;
      module.image = std::move(each.binary.cubin);
      module.ptx = each.binary.ptx + each.binary.resources;
    }
    return llvm::Error::success();
  }

  mlir::ModuleOp module_;
  Target target_;
  bool planOnly_;
  std::deque<Code> codes_;
  llvm::StringMap<Code*> byFingerprint_;
  uint32_t kernelCount_ = 0;
  bool usesLibrary_ = false;
  uint64_t attentionBytes_ = 0;
};

} // namespace
} // namespace cuda

std::unique_ptr<Backend> makeBackend(mlir::ModuleOp module, const cuda::Target& target,
                                     bool planOnly) {
  return std::make_unique<cuda::CudaBackend>(module, target, planOnly);
}

} // namespace ingot::codegen
