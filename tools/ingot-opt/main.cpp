#include "ir/dump_check.h"
#include "passes/debug/sample_run.h"
#include "passes/debug/wrong_pass.h"
#include "passes/pipeline.h"

#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/ToolOutputFile.h>
#include <mlir/Pass/PassRegistry.h>
#include <mlir/Support/FileUtilities.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>

namespace {

using namespace ingot;

class Interpret : public mlir::PassWrapper<Interpret, mlir::OperationPass<mlir::ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Interpret)

  llvm::StringRef getArgument() const override { return "interpret"; }
  llvm::StringRef getDescription() const override {
    return "Run each step on made-up inputs, and print its results instead of the IR";
  }

  void runOnOperation() override {
    const passes::Sample sample = passes::runSample(getOperation());
    for (const auto& [name, values] : sample.seen) {
      double sum = 0;
      for (const float value : values)
        sum += value;
      llvm::outs() << (values.size() == 1
                           ? fmt::format("{}: {}\n", name, values.front())
                           : fmt::format("{}: {} elements, norm {:.9g}, sum {:.9g}\n", name,
                                         values.size(), passes::magnitude(values), sum));
    }
    for (const std::string& flaw : sample.flaws)
      mlir::emitError(getOperation().getLoc(), flaw);
    if (sample.seen.empty())
      mlir::emitError(getOperation().getLoc(), "the module has no step and nothing to predict");
    if (sample.seen.empty() || !sample.flaws.empty())
      signalPassFailure();
  }
};

constexpr int kBadInput = 2;

bool isValid(const llvm::MemoryBuffer& text, const mlir::DialectRegistry& registry) {
  mlir::MLIRContext context(registry, mlir::MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr files;
  const mlir::SourceMgrDiagnosticHandler print(files, &context);
  return mlir::succeeded(ir::checkDump(text.getBuffer(), text.getBufferIdentifier(), context));
}

} // namespace

int main(int argc, char** argv) {
  passes::registerPasses();
  mlir::PassRegistration<Interpret>();
  mlir::DialectRegistry registry;
  registry.insert<ir::IngotDialect, mlir::func::FuncDialect>();
  auto [input, output] = mlir::registerAndParseCLIOptions(
      argc, argv, "Runs Ingot's passes on IR, such as a dump\n", registry);
  const auto interprets = [](llvm::StringRef word) { return word.ltrim('-') == "interpret"; };
  if (output == "-" && std::any_of(argv + 1, argv + argc, interprets))
    output = "/dev/null";
  // These flags ask for no IR, for several modules in one file, or for errors.
  const auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses() ||
      !config.inputSplitMarker().empty() || config.shouldVerifyDiagnostics())
    return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, input, output, registry));

  std::string error;
  auto text = mlir::openInputFile(input, &error);
  const auto file =
      text && isValid(*text, registry) ? mlir::openOutputFile(output, &error) : nullptr;
  if (!file) {
    llvm::errs() << error << (error.empty() ? "" : "\n");
    return kBadInput;
  }
  if (mlir::failed(mlir::MlirOptMain(file->os(), std::move(text), registry, config)))
    return EXIT_FAILURE;
  file->keep();
}
