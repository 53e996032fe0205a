#include "codegen/cpu/subroutines.h"

#include <fmt/format.h>
#include <llvm/Support/xxhash.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace ingot::codegen::cpu {
namespace {

using mlir::LLVM::CallOp;
using mlir::LLVM::LLVMFuncOp;

/// A name need only be unique within its kernel, so it takes a hash of the code.
std::string uniqueName(LLVMFuncOp function) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  function->print(stream, mlir::OpPrintingFlags().printGenericOpForm().useLocalScope());
  return fmt::format("{}_{:016x}", function.getName().str(), llvm::xxh3_64bits(text));
}

bool callsOthers(LLVMFuncOp function) {
  return function.walk([](CallOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
}

} // namespace

Subroutines takeSubroutines(mlir::ModuleOp module) {
  Subroutines subroutines;
  for (LLVMFuncOp function : llvm::to_vector(module.getOps<LLVMFuncOp>())) {
    if (function.getLinkage() != mlir::LLVM::Linkage::Internal || callsOthers(function))
      continue;
    const std::string name = uniqueName(function);
    module.walk([&](CallOp call) {
      if (call.getCallee() == function.getName())
        call.setCallee(name);
    });
    function.setName(name);
    function.setLinkage(mlir::LLVM::Linkage::External);
    // Calls to it then go through no table.
    function.setVisibility_(mlir::LLVM::Visibility::Hidden);
    module.push_back(function.cloneWithoutRegions());
    function->remove();
    (subroutines[name] = mlir::ModuleOp::create(module.getLoc()))->push_back(function);
  }
  return subroutines;
}

} // namespace ingot::codegen::cpu
