// Checks autodiff against central differences, in the interpreter's fp64 mode.

#include "ir/interpreter/interpreter.h"
#include "ir/transforms/differentiate.h"
#include "ir/transforms/ordering.h"
#include "passes/passes.h"
#include "tests/support/tolerance.h"

#include <gtest/gtest.h>
#include <llvm/ADT/StringSet.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>

#include <random>

namespace ingot::ir {
namespace {

constexpr llvm::StringLiteral kStep = "check";

/// Its square, the error of a central difference, is far below the bound.
constexpr double kDelta = 1e-6;

class Derivatives : public testing::Test {
protected:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): the cases must repeat.
  Derivatives() : context(mlir::MLIRContext::Threading::DISABLED) {
    context.loadDialect<IngotDialect, mlir::func::FuncDialect>();
    cases = mlir::parseSourceFile<mlir::ModuleOp>("ir/derivatives.mlir", &context);
  }

  /// A step whose loss is a random projection of the function's result, and values for its inputs.
  /// With `nests`, the loss is a projection of the gradients of such a loss.
  mlir::OwningOpRef<mlir::ModuleOp> stepOf(Function function, NamedArrays& inputs,
                                           bool nests = false) {
    mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(function.getLoc());
    Symbols symbols(*module);
    Function entry = symbols.addEntry(Phase::accumulate, kStep);
    auto input = [&](Type type) {
      const std::string name = std::to_string(inputs.size());
      const Value value = addInput(entry, type, name, entry.getLoc());
      Array& array = inputs[name] = Array(shapeOf(value));
      for (double& x : array.elements)
        x = isFloat(value) ? 0.3 + std::ldexp(random(), -32) : static_cast<double>(random() % 3);
      return value;
    };

    Builder b(entry.getLoc(), entry.front().getTerminator());
    mlir::IRMapping values;
    for (Value argument : function.getArguments()) {
      if (isFloat(argument))
        symbols.declare({kStep, Role::gradient, std::to_string(inputs.size())}, argument.getType());
      values.map(argument, input(argument.getType()));
    }
    for (Operation& op : function.front().without_terminator())
      b.clone(op, values);
    const Term result = b(values.lookup(function.front().getTerminator()->getOperand(0)));
    const auto projection = [&](Term x) { return b.reduceAll(Reducer::sum, x * input(typeOf(x))); };
    const SmallVector<Value> arguments(entry.getArguments());
    Term loss = projection(nests ? b.apply<SinOp>(b.cast(result, b.getF32Type())) : result);
    if (nests) {
      Differentiator inner(opsBehind(Value(loss)), entry.front().getTerminator());
      inner.annotate = [](Builder&) {};
      inner.run(loss, b.like(loss, 1), arguments);
      loss = b.like(loss, 0);
      for (const Value argument : arguments)
        if (const Value gradient = inner.gradientOf(argument))
          loss = loss + projection(b(gradient));
    }
    addOutput(entry, loss, "loss");
    return module;
  }

  static Arrays run(Interpreter& interpreter, mlir::ModuleOp module, const NamedArrays& inputs) {
    return interpreter.run(Symbols(module).entry(kStep, Phase::accumulate), inputs);
  }

  void check(Function function, bool nests) {
    SCOPED_TRACE(function.getSymName().str());
    NamedArrays inputs;
    const auto forward = stepOf(function, inputs, nests);
    const mlir::OwningOpRef<mlir::ModuleOp> backward = mlir::ModuleOp(*forward).clone();
    passes::autodiff(*backward);
    ASSERT_TRUE(mlir::succeeded(mlir::verify(*backward)));
    Interpreter analytic(*backward, true);
    run(analytic, *backward, inputs);

    Interpreter numeric(*forward, true);
    double total = 0;
    for (StateOp state : Symbols(*forward).states(kStep, Role::gradient)) {
      std::vector<double> differences;
      for (double& x : inputs.at(state.getKey()->str()).elements) {
        const double centre = std::exchange(x, x + kDelta);
        const double above = run(numeric, *forward, inputs).front().elements.front();
        x = centre - kDelta;
        const double below = run(numeric, *forward, inputs).front().elements.front();
        x = centre;
        differences.push_back((above - below) / (2 * kDelta));
      }
      total += test::norm(differences);
      // The rules' constants, such as 2 / sqrt(pi), are f32.
      EXPECT_LE(
          test::relativeError(analytic.state.at(state.getSymName().str()).elements, differences, 1),
          test::unitRoundoff(f32))
          << "argument " << state.getKey()->str();
    }
    EXPECT_GT(total, 0);
  }

  mlir::MLIRContext context;
  mlir::OwningOpRef<mlir::ModuleOp> cases;
  std::mt19937 random;
};

TEST_F(Derivatives, MatchCentralDifferences) {
  ASSERT_TRUE(cases);
  for (const Function function : cases->getOps<Function>())
    check(function, false);
}

TEST_F(Derivatives, HaveDerivativesThatMatchThemToo) {
  ASSERT_TRUE(cases);
  // Only a pass makes the fused loss, so no `grad` meets it.
  for (Function function : cases->getOps<Function>())
    if (function.getOps<LinearCrossEntropyOp>().empty())
      check(function, true);
}

TEST_F(Derivatives, EveryOpHasItsRulesAndACase) {
  ASSERT_TRUE(cases);
  llvm::DenseSet<mlir::OperationName> covered;
  auto cover = [&](Operation* op) { covered.insert(op->getName()); };
  for (Function function : cases->getOps<Function>()) {
    function.walk(cover);
    NamedArrays inputs;
    const auto step = stepOf(function, inputs);
    passes::autodiff(*step);
    step.get().walk(cover);
  }
  // tests/language differentiates the ops of loops.
  const llvm::StringSet<> structure = {
      "state",   "read",  "write",    "accumulate", "fusion", "yield",     "transfer", "scan",
      "unstack", "carry", "end_scan", "stack",      "last",   "hand_over", "send",     "receive"};
  const llvm::StringSet<> afterAutodiff = {"block_sums", "put_rows", "update_rows"};
  const auto ops = context.getRegisteredOperationsByDialect(IngotDialect::getDialectNamespace());
  ASSERT_GT(ops.size(), structure.size());
  for (const mlir::RegisteredOperationName op : ops) {
    if (structure.contains(op.stripDialect()) || op.hasInterface<Collective>())
      continue;
    EXPECT_TRUE(op.hasInterface<Primitive>()) << op.getStringRef().str();
    EXPECT_TRUE(covered.contains(op) || afterAutodiff.contains(op.stripDialect()))
        << op.getStringRef().str();
  }
}

} // namespace
} // namespace ingot::ir
