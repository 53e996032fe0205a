#include "frontend/driver/compile_module.h"
#include "frontend/driver/errors.h"
#include "frontend/driver/sharding.h"
#include "frontend/graph/to_module.h"
#include "frontend/layout/search.h"
#include "ir/transforms/forward_only.h"
#include "passes/numerics/fp32_regions.h"
#include "runtime/ranks/job.h"

#include <fmt/format.h>
#include <ingot/adapters.h>
#include <ingot/compiler.h>
#include <ingot/debug.h>
#include <ingot/error.h>
#include <ingot/machine.h>
#include <llvm/Support/MemoryBuffer.h>

#include <array>

namespace ingot {
namespace {

ir::MemoryAttr memoryRequestOf(const CompileOptions& options, mlir::MLIRContext& context) {
  if (options.recompute > Recompute::full)
    throw InputError("the recompute level must be none, selective or full");
  if (options.threads < 0 || options.threads > kMaxThreads)
    throw InputError(fmt::format("cannot use {} threads; give 1 to {}, or 0 for one on each core",
                                 options.threads, kMaxThreads));
  const int cores = detail::coresOfJob(options.sharding.ranks).value_or(availableCores());
  const int threads = options.threads > 0 ? options.threads : cores;
  // Without a budget the threads decide nothing, and so stay out of the cache's key.
  return ir::MemoryAttr::get(&context, static_cast<ir::RecomputeLevel>(options.recompute),
                             std::min<uint64_t>(options.memoryBudget, INT64_MAX),
                             options.memoryBudget > 0 ? threads : 0);
}

mlir::Type frozenTypeOf(const CompileOptions& options, mlir::MLIRContext& context) {
  if (options.frozen > Frozen::nf4)
    throw InputError("frozen weights are held as they are read, or in f32, bf16, f16 or nf4");
  if (options.frozen == Frozen::asRead || options.frozen == Frozen::nf4)
    return mlir::NoneType::get(&context);
  constexpr std::array kTypes = {f32, bf16, f16};
  return ir::elementType(context, kTypes.at(static_cast<size_t>(options.frozen) - 1));
}

void askForNf4(mlir::ModuleOp module, const CompileOptions& options) {
  if (options.precision == fp8)
    throw InputError("frozen weights in nf4 do not work with the precision fp8; use bf16");
  if (options.verifyPasses)
    throw InputError("the passes cannot be verified with frozen weights in nf4, which change the "
                     "results; verify them without");
  ir::kNf4.set(module);
  // A program that only predicts has no step to tell its adapters from its frozen weights.
  for (ir::StateOp state : module.getOps<ir::StateOp>())
    if (state.getRole() == ir::Role::parameter && isAdapter(state.getSymName()))
      ir::kTrained.set(state);
}

void checkPipeline(const CompileOptions& options) {
  if (options.verifyPasses)
    throw InputError("the passes cannot be verified with a pipeline; verify them without one, "
                     "which gives the same bits");
  if (options.device == DeviceKind::cuda &&
      (options.offload.activations || options.offload.parameters))
    throw InputError("a pipeline can offload the optimizer's state and the gradients, but neither "
                     "activations nor parameters; use more stages, ZeRO 3 or recompute");
}

/// The graph with what the options ask for.
mlir::OwningOpRef<mlir::ModuleOp> moduleOf(const Graph& graph, const CompileOptions& options) {
  detail::GraphRecord& record = *detail::Access::record(graph);
  if (!isFloat(options.precision) || options.precision == DType::e5m2)
    throw InputError(fmt::format("the precision must be f32, bf16, f16 or fp8, not {}",
                                 toString(options.precision)));
  if (record.steps.empty() && record.outputs.empty() && record.functions.empty())
    throw InputError("the graph has nothing to compute: call Graph::minimize, Graph::output or "
                     "Graph::function");
  const ir::MemoryAttr memory = memoryRequestOf(options, record.context);

  const detail::Errors errors(record.context);
  mlir::OwningOpRef<mlir::ModuleOp> module = detail::exportModule(record);
  passes::markFp32Regions(*module, options.fp32);
  errors.throwIfAny<InputError>();
  if (options.forwardOnly)
    ir::removeSteps(*module);
  if (options.precision == fp8)
    ir::kFp8.set(*module);
  if (options.frozen == Frozen::nf4)
    askForNf4(*module, options);
  const DType rounding = options.precision == fp8 ? bf16 : options.precision;
  ir::kOptions.set(
      *module, ir::elementType(record.context, rounding), frozenTypeOf(options, record.context),
      options.fp32Residuals, options.lossScaling.value_or(options.precision == f16), options.fusion,
      options.bufferReuse, options.device == DeviceKind::cuda ? ir::Device::cuda : ir::Device::cpu);
  if (!options.cudnn)
    ir::kOwnAttention.set(*module);
  detail::storeSharding(*module, options.sharding);
  if (options.sharding.pipelineParallel > 1)
    checkPipeline(options);
  ir::kMemory.set(*module, memory);
  ir::kOffload.set(*module, options.offload.optimizer, options.offload.gradients,
                   options.offload.parameters, options.offload.activations);
  ir::storeMetadata(*module, options.metadata);
  return module;
}

detail::Compilation compilationOf(const CompileOptions& options,
                                  std::span<const CustomPass> customPasses) {
  return {.arch = options.arch,
          .hostArch = options.hostArch,
          .dumpIr = options.dumpIr,
          .verifyPasses = options.verifyPasses,
          .cache = options.cache,
          .planOnly = options.planOnly,
          .customPasses = customPasses};
}

/// The options with all that the search would take from this machine, alike on a job's ranks.
CompileOptions forSearch(CompileOptions options) {
  const bool isOnGpu = options.device == DeviceKind::cuda;
  if (isOnGpu && options.arch.empty())
    options.arch = gpuArchitecture();
  if (options.threads == 0)
    options.threads = detail::coresOfJob(options.sharding.ranks).value_or(availableCores());
  if (uint64_t& memory = options.autoLayout->cluster.memory;
      memory == 0 && !isOnGpu && options.sharding.ranks > 1)
    memory = Job::commonMemory().value_or(0);
  return options;
}

} // namespace

Program compile(const Graph& graph, const CompileOptions& options) {
  return compile(graph, options, {});
}

Program compile(const Graph& graph, const CompileOptions& options,
                const std::vector<CustomPass>& customPasses) {
  const auto compileWith = [&](const CompileOptions& own) {
    return detail::compileModule(*moduleOf(graph, own), compilationOf(own, customPasses));
  };
  if (!options.autoLayout)
    return compileWith(options);
  if (options.forwardOnly || detail::Access::record(graph)->steps.empty())
    throw InputError("only a training step's layout can be chosen; give this program's yourself");
  const auto lower = [&](llvm::StringRef last, const CompileOptions& own) {
    mlir::OwningOpRef<mlir::ModuleOp> module = moduleOf(graph, own);
    detail::compileUpTo(last, *module, compilationOf(own, customPasses));
    return module;
  };
  return layouts::compileQuickest(forSearch(options), {lower, compileWith});
}

Program compileDump(const std::filesystem::path& file, const DumpOptions& options) {
  const auto text = llvm::MemoryBuffer::getFile(file.native());
  if (!text)
    throw InputError(fmt::format("cannot read '{}': {}", file.native(), text.getError().message()));
  const detail::ParsedModule parsed((*text)->getBuffer(), file.native());
  if (!options.bufferReuse)
    ir::kOptions.set(parsed.get(), ir::kOptions.of(parsed.get()).withBufferReuse(false));
  Metadata metadata = options.metadata;
  metadata.merge(ir::metadataOf(parsed.get()));
  ir::storeMetadata(parsed.get(), metadata);
  return detail::compileModule(parsed.get(), {.arch = options.arch,
                                              .hostArch = options.hostArch,
                                              .dumpIr = options.dumpIr,
                                              .verifyPasses = options.verifyPasses});
}

} // namespace ingot
