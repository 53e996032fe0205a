#include "frontend/driver/compile_module.h"
#include "frontend/driver/errors.h"
#include "frontend/driver/sharding.h"
#include "frontend/graph/to_module.h"
#include "ir/memory_space.h"
#include "passes/numerics/fp32_regions.h"
#include "passes/plan/plan.h"

#include <fmt/format.h>
#include <ingot/compiler.h>
#include <ingot/debug.h>
#include <ingot/error.h>
#include <ingot/machine.h>
#include <llvm/Support/MemoryBuffer.h>

#include <array>

namespace ingot {
namespace {

passes::MemoryRequest memoryRequestOf(const CompileOptions& options) {
  if (options.recompute > Recompute::full)
    throw InputError("the recompute level must be none, selective or full");
  if (options.threads < 0 || options.threads > kMaxThreads)
    throw InputError(fmt::format("cannot use {} threads; give 1 to {}, or 0 for one on each core",
                                 options.threads, kMaxThreads));
  const int cores = detail::coresOfJob(options.sharding.ranks).value_or(availableCores());
  return {.recompute = static_cast<passes::RecomputeLevel>(options.recompute),
          .budget = static_cast<int64_t>(std::min<uint64_t>(options.memoryBudget, INT64_MAX)),
          .threads = options.threads > 0 ? options.threads : cores};
}

/// Null for `Frozen::asRead`.
mlir::Type frozenTypeOf(const CompileOptions& options, mlir::MLIRContext& context) {
  if (options.frozen > Frozen::f16)
    throw InputError("frozen weights are held as they are read, or in f32, bf16 or f16");
  if (options.frozen == Frozen::asRead)
    return {};
  constexpr std::array kTypes = {f32, bf16, f16};
  return ir::elementType(context, kTypes.at(static_cast<size_t>(options.frozen) - 1));
}

} // namespace

Program compile(const Graph& graph, const CompileOptions& options) {
  return compile(graph, options, {});
}

Program compile(const Graph& graph, const CompileOptions& options,
                const std::vector<CustomPass>& customPasses) {
  detail::GraphRecord& record = *detail::Access::record(graph);
  if (!isFloat(options.precision))
    throw InputError(
        fmt::format("the precision must be f32, bf16 or f16, not {}", toString(options.precision)));
  if (record.steps.empty() && record.outputs.empty())
    throw InputError("the graph has nothing to compute: call Graph::minimize or Graph::output");
  const ir::Sharding sharding = detail::checkedSharding(options.sharding);
  const passes::MemoryRequest memory = memoryRequestOf(options);

  const detail::Errors errors(record.context);
  mlir::OwningOpRef<mlir::ModuleOp> module = detail::exportModule(record);
  passes::markFp32Regions(*module, options.fp32);
  errors.throwIfAny<InputError>();
  ir::Options{.precision = ir::elementType(record.context, options.precision),
              .frozen = frozenTypeOf(options, record.context),
              .fp32Residuals = options.fp32Residuals,
              .lossScaling = options.lossScaling.value_or(options.precision == f16),
              .fusion = options.fusion,
              .device = options.device == DeviceKind::cuda ? ir::Device::cuda : ir::Device::cpu,
              .bufferReuse = options.bufferReuse}
      .storeIn(*module);
  sharding.storeIn(*module);
  memory.storeIn(*module);
  ir::Offload{.optimizer = options.offload.optimizer,
              .gradients = options.offload.gradients,
              .parameters = options.offload.parameters,
              .activations = options.offload.activations}
      .storeIn(*module);
  ir::storeMetadata(*module, options.metadata);

  return detail::compileModule(*module, {.arch = options.arch,
                                         .hostArch = options.hostArch,
                                         .dumpIr = options.dumpIr,
                                         .verifyPasses = options.verifyPasses,
                                         .cache = options.cache,
                                         .customPasses = customPasses});
}

Program compileDump(const std::filesystem::path& file, const DumpOptions& options) {
  const auto text = llvm::MemoryBuffer::getFile(file.native());
  if (!text)
    throw InputError(fmt::format("cannot read '{}': {}", file.native(), text.getError().message()));
  const detail::ParsedModule parsed((*text)->getBuffer(), file.native());
  ir::Options stored = ir::Options::of(parsed.get());
  stored.bufferReuse &= options.bufferReuse;
  stored.storeIn(parsed.get());
  Metadata metadata = options.metadata;
  metadata.merge(ir::metadataOf(parsed.get()));
  ir::storeMetadata(parsed.get(), metadata);
  return detail::compileModule(parsed.get(), {.arch = options.arch,
                                              .hostArch = options.hostArch,
                                              .dumpIr = options.dumpIr,
                                              .verifyPasses = options.verifyPasses});
}

} // namespace ingot
