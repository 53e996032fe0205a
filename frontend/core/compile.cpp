#include "codegen/overhead.h"
#include "codegen/program_writer.h"
#include "frontend/core/cache.h"
#include "frontend/core/export.h"
#include "frontend/core/sharding.h"
#include "ir/placement.h"
#include "passes/pipeline.h"
#include "passes/plan/plan.h"

#include <fmt/format.h>
#include <ingot/compile.h>
#include <ingot/error.h>
#include <ingot/machine.h>
#include <llvm/Support/raw_os_ostream.h>

#include <fstream>
#include <utility>

namespace ingot {
namespace {

/// Keeps the first error of a compilation, to throw once no MLIR frame is in the way.
class Errors {
public:
  explicit Errors(mlir::MLIRContext& context)
      : handler_(&context, [this](mlir::Diagnostic& diagnostic) { record(diagnostic); }) {}

  /// `Kind` says whose fault an error so far would be.
  template <class Kind> void throwIfAny() const {
    if (!first_.empty())
      throw Kind(first_);
  }

private:
  void record(const mlir::Diagnostic& diagnostic) {
    if (!first_.empty() || diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error)
      return;
    const ir::Origin origin = ir::Origin::of(diagnostic.getLocation());
    const std::string place = fmt::format("{}:{}", origin.file, origin.line);
    first_ = origin.file.empty() ? diagnostic.str() : place + ": error: " + diagnostic.str();
    if (!origin.path.empty())
      first_ += fmt::format("\n{}: note: inside {}", place, origin.path);
  }

  std::string first_;
  mlir::ScopedDiagnosticHandler handler_;
};

/// Writes the files of `CompileOptions::dumpIr`.
class Dumper {
public:
  Dumper(std::filesystem::path folder, mlir::Location nowhere)
      : folder_(std::move(folder)), nowhere_(nowhere) {
    std::error_code error;
    if (isOn() && (std::filesystem::create_directories(folder_, error), error))
      throw InputError(fmt::format("cannot create the folder {} for IR dumps: {}", folder_.string(),
                                   error.message()));
  }

  bool isOn() const { return !folder_.empty(); }

  void write(const std::string& name, llvm::function_ref<void(llvm::raw_ostream&)> print) const {
    std::ofstream file(folder_ / name);
    {
      llvm::raw_os_ostream stream(file);
      print(stream);
    }
    if (!file.flush())
      mlir::emitError(nowhere_) << "cannot write the IR dump " << (folder_ / name).string();
  }

  void writeStage(llvm::StringRef stage, mlir::ModuleOp module) {
    if (isOn())
      write(fmt::format("{:02}-{}.mlir", stages_++, stage.str()), [&](llvm::raw_ostream& stream) {
        module.print(stream, mlir::OpPrintingFlags().enableDebugInfo());
      });
  }

private:
  std::filesystem::path folder_;
  mlir::Location nowhere_;
  int stages_ = 0;
};

template <class Target> Target targetNamed(const std::string& arch) {
  llvm::Expected<Target> target = Target::named(arch);
  if (!target)
    throw InputError(llvm::toString(target.takeError()));
  return std::move(*target);
}

codegen::Target targetFor(const CompileOptions& options) {
  if (options.device == DeviceKind::cpu) {
    if (!options.hostArch.empty())
      throw InputError("only a GPU's program has a host's architecture besides its own");
    return targetNamed<codegen::cpu::Target>(options.arch);
  }
  auto gpu =
      targetNamed<codegen::cuda::Target>(options.arch.empty() ? gpuArchitecture() : options.arch);
  const auto [optimizer, gradients, parameters, activations] = options.offload;
  if (optimizer || gradients || parameters || options.memoryBudget > 0 || !options.hostArch.empty())
    gpu.host = targetNamed<codegen::cpu::Target>(options.hostArch);
  return gpu;
}

passes::MemoryRequest memoryRequestOf(const CompileOptions& options) {
  if (options.recompute > Recompute::full)
    throw InputError("the recompute level must be none, selective or full");
  if (options.threads < 0 || options.threads > kMaxThreads)
    throw InputError(fmt::format("cannot use {} threads; give 1 to {}, or 0 for one on each core",
                                 options.threads, kMaxThreads));
  return {.recompute = static_cast<passes::RecomputeLevel>(options.recompute),
          .budget = static_cast<int64_t>(std::min<uint64_t>(options.memoryBudget, INT64_MAX)),
          .threads = options.threads > 0 ? options.threads : availableCores()};
}

/// The plan was chosen before any kernel was compiled; this holds it to the finished program.
void checkBudget(const Program& program, const passes::MemoryRequest& request) {
  if (request.budget == 0)
    return;
  const uint64_t peak = program.plan({.threads = static_cast<int>(request.threads)}).peakBytes;
  if (std::cmp_greater(peak, request.budget))
    throw Error(fmt::format("a fault in Ingot: its plan for a budget of {} bytes needs {}",
                            request.budget, peak));
}

} // namespace

Program compile(const Graph& graph, const CompileOptions& options) {
  detail::GraphRecord& record = *detail::Access::record(graph);
  if (options.precision != f32 && options.precision != bf16 && options.precision != f16)
    throw InputError(
        fmt::format("the precision must be f32, bf16 or f16, not {}", toString(options.precision)));
  if (record.steps.empty() && record.outputs.empty())
    throw InputError("the graph has nothing to compute: call Graph::minimize or Graph::output");
  const ir::Sharding sharding = detail::checkedSharding(options.sharding);
  const codegen::Target target = targetFor(options);
  const passes::MemoryRequest memory = memoryRequestOf(options);

  const Errors errors(record.context);
  Dumper dumper(options.dumpIr, record.module->getLoc());
  mlir::OwningOpRef<mlir::ModuleOp> module = detail::exportModule(record);
  errors.throwIfAny<InputError>();
  ir::Options{.precision = detail::elementType(record.context, options.precision),
              .fp32Residuals = options.fp32Residuals,
              .lossScaling = options.lossScaling.value_or(options.precision == f16),
              .fusion = options.fusion,
              .device = options.device == DeviceKind::cuda ? ir::Device::cuda : ir::Device::cpu}
      .storeIn(*module);
  sharding.storeIn(*module);
  memory.storeIn(*module);
  ir::Offload{.optimizer = options.offload.optimizer,
              .gradients = options.offload.gradients,
              .parameters = options.offload.parameters,
              .activations = options.offload.activations}
      .storeIn(*module);
  ir::storeMetadata(*module, options.metadata);

  const std::optional<detail::CacheEntry> cached =
      options.cache && !dumper.isOn() ? detail::CacheEntry::of(*module, target) : std::nullopt;
  if (std::optional<Program> known = cached ? cached->load() : std::nullopt)
    return std::move(*known);

  dumper.writeStage("frontend", *module);
  (void)passes::runPipeline(
      *module, [&](llvm::StringRef pass, mlir::ModuleOp after) { dumper.writeStage(pass, after); },
      codegen::Overhead(record.context, target, memory.threads));
  errors.throwIfAny<InputError>();

  codegen::SourceObserver observer;
  if (dumper.isOn())
    observer = [&](const std::string& file, llvm::StringRef source) {
      dumper.write(file, [&](llvm::raw_ostream& stream) { stream << source; });
    };
  std::vector<uint8_t> bytes = codegen::writeProgram(*module, target, observer);
  errors.throwIfAny<Error>();
  Program program(std::move(bytes));
  checkBudget(program, memory);
  if (cached)
    cached->store(program);
  return program;
}

} // namespace ingot
