// Passes of a user's, wrong on purpose, and what the compiler says of them.

#include "tests/support/device.h"
#include "tests/support/expectations.h"

#include <ingot/compiler.h>
#include <ingot/ingot.h>

namespace ingot::test {
namespace {

constexpr int kLineOfTanh = __LINE__ + 4;
std::string errorWith(const CustomPass& pass) {
  Graph g;
  const Tensor h = nn::linear(g.root() / "up", g.input("x", f32, {4, 8}), 8);
  const Tensor y = tanh(h);
  g.minimize(mean(square(y)), AdamW{.rate = 0.01});
  return errorOf<Error>([&] { compile(g, onTestDevice({.verifyPasses = true}), {pass}); });
}

void tanhToSin(mlir::ModuleOp module) {
  module.walk([](ir::TanhOp op) {
    op.getResult().replaceAllUsesWith(ir::Builder::before(op).apply<ir::SinOp>(op.getX()));
    op.erase();
  });
}

TEST(CustomPasses, AWrongOneIsNamedWithItsFirstOp) {
  for (const char* after : {"frontend", "autodiff", "recompute", "fusion"})
    EXPECT_TRUE(mentions(errorWith({"tanh-to-sin", after, tanhToSin}),
                         {fmt::format("custom_pass_test.cpp:{}: error", kLineOfTanh),
                          "the pass 'tanh-to-sin' changes the results", "ingot.sin"}))
        << after;
}

TEST(CustomPasses, AKernelThatGoesWrongIsNamed) {
  // The interpreter knows nothing of addresses, so only the kernel can show this.
  const auto overlapResults = [](mlir::ModuleOp module) {
    for (ir::FusionOp fusion :
         ir::Symbols(module).entry("train", ir::Phase::apply).getOps<ir::FusionOp>()) {
      if (fusion.getNumResults() < 2 || ir::rankOf(fusion.getResult(0)) != 2)
        continue;
      const int64_t first = ir::kOffsets.of(fusion)[0];
      ir::kOffsets.set(fusion, ir::Dims(fusion.getNumResults(), first));
    }
  };
  EXPECT_TRUE(mentions(errorWith({"overlap", "memory-plan", overlapResults}),
                       {"the loop kernel k", "of $train/apply changes the results"}));
}

TEST(CustomPasses, OtherMistakesAreNamedToo) {
  const auto breakTypes = [](mlir::ModuleOp module) {
    module.walk([](ir::TanhOp op) { op.getResult().setType(op.getType().clone({1})); });
  };
  const auto giveUp = [](mlir::ModuleOp) { throw std::runtime_error("no way"); };
  EXPECT_TRUE(mentions(errorWith({"break", "simplify", breakTypes}), {"after the pass 'break'"}));
  EXPECT_TRUE(mentions(errorWith({"give-up", "simplify", giveUp}), {"'give-up' threw: no way"}));
  EXPECT_TRUE(mentions(errorWith({"lost", "nowhere", tanhToSin}), {"cannot follow 'nowhere'"}));
}

TEST(CustomPasses, TheVerifierHoldsThemToTheirStage) {
  const auto onTanh = [](const char* after, void (*change)(ir::TanhOp)) {
    return errorWith({"wrong", after, [=](mlir::ModuleOp module) { module.walk(change); }});
  };
  const auto addBoundary = [](ir::TanhOp op) {
    ir::Builder::before(op).make<ir::BoundaryOp>(op.getX());
  };
  EXPECT_TRUE(mentions(onTanh("precision", addBoundary), {"once the pass 'precision' has run"}));
  EXPECT_TRUE(mentions(onTanh("recompute", [](ir::TanhOp op) { ir::kRerun.set(op); }),
                       {"'ingot.rerun' at the stage 'recompute'"}));
  EXPECT_TRUE(mentions(onTanh("simplify", [](ir::TanhOp op) { ir::kUnsharded.set(op); }),
                       {"cannot have the attribute 'ingot.unsharded' here"}));
}

} // namespace
} // namespace ingot::test
