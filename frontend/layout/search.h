// The search for a layout. Every layout gets an estimate from a profile of the graph. The best
// one's estimate is then made more exact step by step, for as long as it stays the best: from a
// profile of its own split, by playing its pipeline, and at last by compiling it. What a compiled
// plan shows corrects the estimates of the layouts that are most like it.
//
// Its effort is counted in ops and never in seconds, so that all ranks choose alike.
#pragma once

#include <ingot/layout.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OwningOpRef.h>

namespace ingot::layouts {

/// The compiler for one graph. Both throw an InputError for options that the graph refuses.
struct Compiler {
  /// Runs the passes up to the one with this name.
  std::function<mlir::OwningOpRef<mlir::ModuleOp>(llvm::StringRef, const CompileOptions&)> lower;
  std::function<Program(const CompileOptions&)> compile;
};

/// For options with an `autoLayout`. Throws an InputError if no layout fits.
Program compileQuickest(const CompileOptions& options, const Compiler& compiler);

} // namespace ingot::layouts
