#include "codegen/cpu/lowering.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>
#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h>
#include <mlir/Conversion/LLVMCommon/ConversionTarget.h>
#include <mlir/Conversion/LLVMCommon/TypeConverter.h>
#include <mlir/Conversion/MathToLLVM/MathToLLVM.h>
#include <mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h>
#include <mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlow.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Math/Transforms/Passes.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>
#include <mlir/Transforms/DialectConversion.h>
#include <mlir/Transforms/WalkPatternRewriteDriver.h>

namespace ingot::codegen::cpu {
namespace {

/// Kernels arrive vectorised, unrolled and hoisted, so they need tidying and little else. None of
/// these passes reorders or contracts floating-point operations, or invents a call to memcpy.
constexpr llvm::StringLiteral kLlvmPasses =
    "function(early-cse,simplifycfg,instcombine<no-verify-fixpoint>,"
    "loop-mssa(loop-rotate,licm),simplifycfg,early-cse)";

mlir::LogicalResult convertToLlvmDialect(mlir::ModuleOp module) {
  mlir::MLIRContext* context = module.getContext();
  mlir::RewritePatternSet approximations(context);
  mlir::populateMathPolynomialApproximationPatterns(approximations,
                                                    [](llvm::StringRef) { return true; });
  mlir::walkAndApplyPatterns(module, std::move(approximations));

  const mlir::LLVMTypeConverter types(context);
  mlir::RewritePatternSet patterns(context);
  mlir::populateSCFToControlFlowConversionPatterns(patterns);
  mlir::cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  mlir::arith::populateArithToLLVMConversionPatterns(types, patterns);
  mlir::populateMathToLLVMConversionPatterns(types, patterns);
  mlir::populateVectorToLLVMConversionPatterns(types, patterns);
  mlir::LLVMConversionTarget legal(*context);
  legal.addLegalOp<mlir::ModuleOp>();
  mlir::ConversionConfig config;
  config.foldingMode = mlir::DialectConversionFoldingMode::Never;
  return mlir::applyFullConversion(module, legal, std::move(patterns), config);
}

std::unique_ptr<llvm::TargetMachine> machineFor(const Target& target) {
  const llvm::Triple triple(target.triple);
  std::string error;
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, target.level,
                                target.bf16 == Bf16Products::native ? "+avx512bf16" : "", options,
                                llvm::Reloc::PIC_));
}

llvm::Error optimize(llvm::Module& module, llvm::TargetMachine& machine, const Target& target) {
  module.setDataLayout(machine.createDataLayout());
  module.setTargetTriple(machine.getTargetTriple());
  for (llvm::Function& function : module) {
    if (function.isDeclaration())
      continue;
    function.setDoesNotThrow();
    function.addFnAttr("denormal-fp-math", "preserve-sign,preserve-sign");
    function.addFnAttr("tune-cpu", target.arch);
    function.addFnAttr("prefer-vector-width", std::to_string(target.lanes * 32));
  }

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(passes, kLlvmPasses))
    return error;
  passes.run(module, modules);
  return llvm::Error::success();
}

} // namespace

void loadKernelDialects(mlir::MLIRContext& context) {
  context
      .loadDialect<mlir::arith::ArithDialect, mlir::cf::ControlFlowDialect, mlir::LLVM::LLVMDialect,
                   mlir::math::MathDialect, mlir::scf::SCFDialect, mlir::vector::VectorDialect>();
  mlir::registerBuiltinDialectTranslation(context);
  mlir::registerLLVMDialectTranslation(context);
}

llvm::Expected<Object> lowerToObject(mlir::ModuleOp module, const Target& target, bool keepSource) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> translated;
  if (mlir::succeeded(convertToLlvmDialect(module)))
    translated = mlir::translateModuleToLLVMIR(module, context, "kernel");
  if (!translated)
    return llvm::createStringError("a kernel cannot be lowered to LLVM");
  const std::unique_ptr<llvm::TargetMachine> machine = machineFor(target);
  if (llvm::Error error = optimize(*translated, *machine, target))
    return error;

  Object object;
  if (keepSource)
    llvm::raw_string_ostream(object.source) << *translated;
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager emitter;
  if (machine->addPassesToEmitFile(emitter, stream, nullptr, llvm::CodeGenFileType::ObjectFile))
    return llvm::createStringError("LLVM cannot write objects for " + target.triple);
  emitter.run(*translated);
  object.bytes = bytes.str();
  return object;
}

} // namespace ingot::codegen::cpu
