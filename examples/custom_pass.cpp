// A pass of your own: it turns each division by a constant into a multiplication, and the compiler
// checks that the model's results stay the same. Link Ingot::compiler.
#include <ingot/compiler.h>
#include <ingot/ingot.h>

#include <cstdio>

using namespace ingot;

/// Returns how many divisions it replaced.
static int multiplyByReciprocals(mlir::ModuleOp module) {
  int replaced = 0;
  module.walk([&](ir::DivOp division) {
    const std::optional<double> divisor = ir::splatOf(division.getRhs());
    if (!divisor)
      return;
    // The new ops take over the division's source line and regions.
    ir::Builder b = ir::Builder::before(division);
    division.getResult().replaceAllUsesWith(b(division.getLhs()) * (1 / *divisor));
    division.erase();
    ++replaced;
  });
  return replaced;
}

int main() {
  Graph g;
  const Tensor h = nn::linear(g.root() / "layer", g.input("x", f32, {4, 8}), 8);
  g.minimize(sum(square(h / 3)), SGD{.rate = 0.1});

  // The first simplify has folded the constants, and autodiff is yet to come.
  int replaced = 0;
  const CustomPass pass = {
      .name = "reciprocals", .after = "simplify", .run = [&](mlir::ModuleOp module) {
        replaced = multiplyByReciprocals(module);
      }};
  Trainer trainer(compile(g, {.verifyPasses = true}, {pass}));

  const std::vector<float> x(4 * 8, 1);
  const float before = trainer.step({{"x", x}}).loss;
  const float after = trainer.step({{"x", x}}).loss;
  std::printf("%d divisions replaced; loss: %.4f, then %.4f\n", replaced, before, after);
  return replaced > 0 && after < before ? 0 : 1;
}
