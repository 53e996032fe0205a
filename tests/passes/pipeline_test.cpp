#include "frontend/graph/to_module.h"
#include "passes/pipeline.h"

#include <gtest/gtest.h>
#include <ingot/ingot.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Pass/PassRegistry.h>

namespace ingot::passes {
namespace {

std::string textOf(mlir::ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, mlir::OpPrintingFlags().enableDebugInfo());
  return text;
}

TEST(Pipeline, EachPassGoesOnFromTheDumpBeforeIt) {
  const models::GptConfig config = {
      .layers = 1, .heads = 2, .width = 8, .vocab = 11, .seq = 5, .batch = 3, .dropout = 0.1};
  Graph g;
  const Tensor logits = models::gpt(g.root(), g.input("ids", i32, {3, 5}), config);
  g.minimize(crossEntropy(logits, g.input("labels", i32, {3, 5})), AdamW{.clip = 1});
  detail::GraphRecord& record = *detail::Access::record(g);
  const mlir::OwningOpRef<mlir::ModuleOp> module = detail::exportModule(record);
  ir::kOptions.set(*module, ir::kOptions.of(*module)
                                .withPrecision(ir::elementType(record.context, f16))
                                .withLossScaling(true));

  std::vector<std::pair<std::string, std::string>> dumps = {{"frontend", textOf(*module)}};
  ASSERT_TRUE(mlir::succeeded(runPipeline(*module, [&](llvm::StringRef pass, mlir::ModuleOp after) {
    dumps.emplace_back(pass, textOf(after));
  })));
  ASSERT_EQ(dumps.back().first, "memory-plan");

  registerPasses();
  for (size_t i = 1; i < dumps.size(); ++i) {
    const auto& [pass, expected] = dumps[i];
    const auto parsed =
        mlir::parseSourceString<mlir::ModuleOp>(dumps[i - 1].second, &record.context);
    ASSERT_TRUE(parsed) << "before " << pass;
    mlir::PassManager manager(&record.context);
    ASSERT_TRUE(mlir::succeeded(mlir::parsePassPipeline("ingot-" + pass, manager)));
    ASSERT_TRUE(mlir::succeeded(manager.run(*parsed))) << pass;
    EXPECT_TRUE(textOf(*parsed) == expected) << pass;
  }
}

} // namespace
} // namespace ingot::passes
