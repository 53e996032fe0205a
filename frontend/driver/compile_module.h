// From a module, which holds what the user asked for, to its program.
#pragma once

#include "passes/custom_pass.h"

#include <ingot/program.h>
#include <mlir/IR/OwningOpRef.h>

#include <filesystem>
#include <span>
#include <string>

namespace ingot::detail {

/// The fields of `CompileOptions` that are not stored in the module.
struct Compilation {
  std::string arch = {};
  std::string hostArch = {};
  std::filesystem::path dumpIr = {};
  bool verifyPasses = false;
  bool cache = false;
  bool planOnly = false;
  std::span<const passes::CustomPass> customPasses = {};
};

/// Compiles on from the module's stage. Unless the cache has the program, the module is left with
/// its memory plan.
Program compileModule(mlir::ModuleOp module, const Compilation& compilation = {});

/// Only runs the passes up to `last`. Throws an InputError if one refuses the module.
void compileUpTo(llvm::StringRef last, mlir::ModuleOp module, const Compilation& compilation);

/// A module in a context of its own. Throws an InputError unless the module verifies.
class ParsedModule {
public:
  /// A dump, as text or bytecode.
  ParsedModule(llvm::StringRef source, llvm::StringRef name) { parse(source, name, false); }
  /// The IR that a program was compiled from, migrated if its format is an earlier one.
  explicit ParsedModule(const Program& program);

  mlir::ModuleOp get() const { return *module_; }

private:
  void parse(llvm::StringRef source, llvm::StringRef name, bool isOld);

  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module_;
};

/// The number of cores that all ranks of a job compile for, even if they may use different numbers.
/// Nothing for a program of one rank, or outside a job.
std::optional<int> coresOfJob(int64_t ranks);

} // namespace ingot::detail
