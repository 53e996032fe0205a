#include "frontend/driver/compile_module.h"

#include "codegen/cuda/nvrtc/nvrtc.h"
#include "codegen/writer/overhead.h"
#include "codegen/writer/program_writer.h"
#include "frontend/driver/cache.h"
#include "frontend/driver/dumper.h"
#include "frontend/driver/errors.h"
#include "frontend/driver/wrong_kernel.h"
#include "ir/dump_check.h"
#include "ir/transforms/migration.h"
#include "passes/debug/wrong_pass.h"
#include "passes/pipeline.h"
#include "runtime/program/reader.h"
#include "runtime/ranks/job.h"

#include <ingot/error.h>
#include <ingot/machine.h>
#include <mlir/Bytecode/BytecodeWriter.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>

#include <utility>

namespace ingot::detail {
namespace {

template <class Target> Target targetNamed(const std::string& arch) {
  llvm::Expected<Target> target = Target::named(arch);
  if (!target)
    throw InputError(llvm::toString(target.takeError()));
  return std::move(*target);
}

codegen::cpu::Target cpuFor(mlir::ModuleOp module, const std::string& arch) {
  auto cpu = targetNamed<codegen::cpu::Target>(arch);
  if (arch.empty() || arch == "native")
    cpu.cores = coresOfJob(ir::meshOf(module).ranks()).value_or(cpu.cores);
  return cpu;
}

codegen::Target targetFor(mlir::ModuleOp module, const Compilation& compilation) {
  const std::string& arch = compilation.arch;
  if (ir::kOptions.of(module).getDevice() == ir::Device::cpu) {
    if (!compilation.hostArch.empty())
      throw InputError("only a GPU's program has a host's architecture besides its own");
    return cpuFor(module, arch);
  }
  const std::string name = arch.empty() ? gpuArchitecture() : arch;
  if (llvm::Error error = codegen::cuda::requireNvrtc())
    throw InputError(llvm::toString(std::move(error)));
  auto gpu = targetNamed<codegen::cuda::Target>(name);
  if (module->hasAttr(ir::kFp8) && !gpu.hasFp8())
    throw InputError(fmt::format(
        "the precision fp8 needs a GPU of sm_89 or later, not {}; use bf16, or try fp8 on the CPU",
        name));
  gpu.keepsKernels = compilation.cache && compilation.dumpIr.empty();
  const ir::OffloadAttr offload = ir::kOffload.of(module);
  if (offload.getOptimizer() || offload.getGradients() || offload.getParameters() ||
      ir::kMemory.of(module).getBudget() > 0 || !compilation.hostArch.empty())
    gpu.host = cpuFor(module, compilation.hostArch);
  return gpu;
}

/// Tells the passes what cuDNN can do on the target, unless a dump is past that choice.
void offerLibraryAttention(mlir::ModuleOp module, const codegen::Target& target) {
  if (ir::hasRun(module, ir::Stage::library_attention))
    return;
  module->removeDiscardableAttr(ir::kLibraryHeads);
  const auto* gpu = std::get_if<codegen::cuda::Target>(&target);
  if (gpu && gpu->capability >= 90 && !module->hasAttr(ir::kOwnAttention))
    ir::kLibraryHeads.set(module, gpu->capability == 90 ? 256 : 128);
}

/// The plan was chosen before any kernel was compiled, so the finished program is checked against
/// the budget.
void checkBudget(const Program& program, ir::MemoryAttr request) {
  if (request.getBudget() == 0)
    return;
  const uint64_t peak = program.plan({.threads = static_cast<int>(request.getThreads())}).peakBytes;
  if (std::cmp_greater(peak, request.getBudget()))
    throw Error(fmt::format("a fault in Ingot: its plan for a budget of {} bytes needs {}",
                            request.getBudget(), peak));
}

/// The bytes of `Program.source`. Empty once planning has begun, since a replay makes a plan of its
/// own.
std::string sourceOf(mlir::ModuleOp module) {
  std::string bytes;
  if (ir::hasRun(module, ir::Stage::cut_stages))
    return bytes;
  // The program has the metadata already, which may hold a whole tokenizer.
  const ir::Metadata metadata = ir::metadataOf(module);
  ir::storeMetadata(module, {});
  llvm::raw_string_ostream stream(bytes);
  (void)mlir::writeBytecodeToFile(module, stream);
  ir::storeMetadata(module, metadata);
  return bytes;
}

} // namespace

std::optional<int> coresOfJob(int64_t ranks) {
  return ranks > 1 ? Job::commonCores() : std::nullopt;
}

Program compileModule(mlir::ModuleOp module, const Compilation& compilation) {
  mlir::MLIRContext& context = *module.getContext();
  const codegen::Target target = targetFor(module, compilation);
  offerLibraryAttention(module, target);
  const ir::MemoryAttr memory = ir::kMemory.of(module);
  const Errors errors(context);
  std::optional<Dumper> dumper;
  if (!compilation.dumpIr.empty())
    dumper.emplace(compilation.dumpIr, module.getLoc());

  // Dumps hold the kernels' sources, and verifying runs the kernels.
  const bool planOnly = compilation.planOnly && !dumper && !compilation.verifyPasses;
  const bool usesCache =
      compilation.cache && !dumper && !compilation.verifyPasses && compilation.customPasses.empty();
  const std::optional<CacheEntry> cached =
      usesCache ? CacheEntry::of(module, target, planOnly) : std::nullopt;
  if (std::optional<Program> known = cached ? cached->load() : std::nullopt)
    return std::move(*known);

  std::string source = planOnly ? "" : sourceOf(module);
  std::vector<passes::Snapshot> snapshots;
  const auto observe = [&](llvm::StringRef pass, mlir::ModuleOp after) {
    if (dumper)
      dumper->writeStage(pass, after);
    if (compilation.verifyPasses)
      snapshots.push_back({pass.str(), after.clone()});
    // A replay cannot run the user's passes, so it starts after the last.
    if (llvm::any_of(compilation.customPasses, [&](const auto& own) { return own.name == pass; }))
      source = sourceOf(after);
  };
  observe(ir::lastPass(module), module);
  (void)passes::runPipeline(
      module, observe, codegen::Overhead(context, target, memory.getThreads()),
      {compilation.customPasses.data(), compilation.customPasses.size()}, planOnly);
  if (dumper)
    dumper->writeLayers();
  errors.throwIfAny<InputError>();
  (void)passes::findWrongPass(snapshots);
  errors.throwIfAny<Error>();

  codegen::SourceObserver observer;
  if (dumper)
    observer = std::bind_front(&Dumper::write, &*dumper);
  std::vector<uint8_t> bytes = codegen::writeProgram(module, target, observer, source, planOnly);
  errors.throwIfAny<Error>();
  Program program(std::move(bytes));
  checkBudget(program, memory);
  if (dumper)
    dumper->nameKernels(module, program);
  if (compilation.verifyPasses)
    findWrongKernel(module, program);
  errors.throwIfAny<Error>();
  if (cached)
    cached->store(program);
  return program;
}

void compileUpTo(llvm::StringRef last, mlir::ModuleOp module, const Compilation& compilation) {
  offerLibraryAttention(module, targetFor(module, compilation));
  const Errors errors(*module.getContext());
  (void)passes::runPipelineUpTo(last, module,
                                {compilation.customPasses.data(), compilation.customPasses.size()});
  errors.throwIfAny<InputError>();
}

ParsedModule::ParsedModule(const Program& program) {
  const auto& bytes = items(rootOf(program).source());
  if (bytes.size() == 0)
    throw InputError("the program lacks the IR to replay a step from; compile it again with "
                     "no dump or custom pass later than form-fma");
  parse({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, "the program",
        rootOf(program).version() < format::kVersion);
}

void ParsedModule::parse(llvm::StringRef source, llvm::StringRef name, bool isOld) {
  context_.loadDialect<ir::IngotDialect, mlir::func::FuncDialect>();
  context_.printOpOnDiagnostic(false);
  const Errors errors(context_);
  // The source is copied, since the parser reads up to a zero byte and needs bytecode aligned.
  if (mlir::succeeded(ir::checkDump(source, name, context_)))
    module_ = mlir::parseSourceString<mlir::ModuleOp>(
        source.str(), mlir::ParserConfig(&context_, /*verifyAfterParse=*/!isOld), name);
  if (module_ && isOld) {
    ir::migrate(*module_);
    (void)mlir::verify(*module_);
  }
  errors.throwIfAny<InputError>();
  if (!module_ || !get()->hasAttr(ir::kStage) || module_->getOps<ir::Function>().empty())
    throw InputError(fmt::format("'{}' holds no model's IR", name.str()));
}

} // namespace ingot::detail
