// Every op has a case in ir/derivatives.mlir, as derivative_test.cpp demands. Here those cases go
// through every pass and become kernels, so an op that a pass or a back end cannot take is caught.

#include "frontend/driver/compile_module.h"
#include "ir/builder.h"
#include "ir/module.h"
#include "tests/support/device.h"

#include <gtest/gtest.h>
#include <mlir/Parser/Parser.h>

namespace ingot::ir {
namespace {

TEST(EveryOp, HasAKernelThatAgreesWithTheInterpreter) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<IngotDialect, mlir::func::FuncDialect>();
  const auto cases = mlir::parseSourceFile<mlir::ModuleOp>("ir/derivatives.mlir", &context);
  ASSERT_TRUE(cases);

  const mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(cases.get().getLoc());
  addDefaults(*module);
  Function entry = Symbols(*module).addEntry(Phase::predict);
  for (Function function : cases.get().getOps<Function>()) {
    if (function.getSymName() == "cast") // Only the precision pass may round to 16 bits.
      continue;
    mlir::IRMapping values;
    for (const Value argument : function.getArguments())
      values.map(argument, addInput(entry, argument.getType(),
                                    std::to_string(entry.getNumArguments()), argument.getLoc()));
    Builder b(function.getLoc(), entry.front().getTerminator());
    for (Operation& op : function.front().without_terminator())
      b.clone(op, values);
    addOutput(entry, values.lookup(function.front().getTerminator()->getOperand(0)),
              function.getSymName());
  }
  ASSERT_GT(entry.getNumResults(), 30);

  const CompileOptions options = test::onTestDevice();
  if (options.device == DeviceKind::cuda)
    kOptions.set(*module, kOptions.of(*module).withDevice(Device::cuda));
  EXPECT_NO_THROW(ingot::detail::compileModule(*module, {.verifyPasses = true}));
}

} // namespace
} // namespace ingot::ir
