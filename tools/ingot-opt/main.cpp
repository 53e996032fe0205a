#include "ir/module.h"
#include "passes/pipeline.h"

#include <mlir/Tools/mlir-opt/MlirOptMain.h>

int main(int argc, char** argv) {
  ingot::passes::registerPasses();
  mlir::DialectRegistry registry;
  registry.insert<ingot::ir::IngotDialect, mlir::func::FuncDialect>();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Runs Ingot's passes on IR, such as a dump\n", registry));
}
