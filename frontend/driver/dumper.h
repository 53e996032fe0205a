#pragma once

#include "passes/debug/layer_graph.h"

#include <ingot/program.h>

#include <filesystem>

namespace ingot::detail {

/// Writes the files of `CompileOptions::dumpIr`. A file that cannot be written is a diagnostic.
class Dumper {
public:
  Dumper(std::filesystem::path folder, mlir::Location nowhere);

  void write(const std::string& name, llvm::StringRef text) const;
  /// Writes NN-STAGE.mlir, unless the stage has changed nothing.
  void writeStage(llvm::StringRef stage, mlir::ModuleOp module);
  void writeLayers() const;
  /// Writes the last stage with the name of each fusion's kernel.
  void nameKernels(mlir::ModuleOp module, const Program& program) const;

private:
  std::filesystem::path folder_;
  mlir::Location nowhere_;
  int stages_ = 0;
  /// The last stage's file, and its text without the stage attribute.
  std::string name_, contents_;
  passes::LayerGraph layers_;
};

} // namespace ingot::detail
