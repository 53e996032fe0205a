// Under the precision fp8, marks the matmuls of the linear layers that multiply in fp8. Runs before
// autodiff, so that both products of the backward pass inherit the mark.
//
// A linear layer is a matmul whose right operand is a parameter. It stays in 16 bits if it is a
// head, which no other product follows, or if 16 does not divide both its sizes. The number of rows
// decides nothing, so the batch size changes no layer's format. An fp32 region has no mark, and nor
// has a loop, whose weights' gradients are products over all its steps.
//
//   %h = ingot.matmul %x, %up           %h = ingot.matmul %x, %up {ingot.quantized}
//   %y = ingot.matmul %h, %head    =>   %y = ingot.matmul %h, %head

#include "ir/analysis/heads.h"
#include "passes/passes.h"
#include "passes/plan/plan.h"

#include <fmt/format.h>

namespace ingot::passes {
namespace {

/// The parameter that `value` rearranges, or null.
StateOp weightOf(Value value, const Symbols& symbols) {
  while (mlir::isa_and_nonnull<ReshapeOp, TransposeOp, SliceOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  auto read = value.getDefiningOp<ReadOp>();
  StateOp state = read ? symbols.state(read.getState()) : nullptr;
  return state && state.getRole() == Role::parameter && !state.getFp32() ? state : nullptr;
}

/// The weights of the linear layers, but for the heads.
struct Weights {
  llvm::DenseSet<Operation*> inFp8, ofOddSize;
};

void mark(Function entry, const Symbols& symbols, Weights& weights) {
  const Scans scans(entry.front());
  const llvm::DenseSet<Operation*> heads =
      headsAmong(llvm::to_vector(llvm::make_pointer_range(entry.front())));
  for (Operation& op : entry.front()) {
    auto matmul = mlir::dyn_cast<MatmulOp>(op);
    const StateOp weight = matmul ? weightOf(matmul.getRhs(), symbols) : nullptr;
    if (!weight || heads.contains(&op) || op.hasAttr(kFp32) || scans.varies(&op))
      continue;
    const bool divides = llvm::all_of(shapeOf(matmul.getRhs()).take_back(2),
                                      [](int64_t size) { return size % kFp8Multiple == 0; });
    (divides ? weights.inFp8 : weights.ofOddSize).insert(weight);
    if (divides)
      kQuantized.set(&op);
  }
}

} // namespace

void markLinear(mlir::ModuleOp module) {
  if (!module->hasAttr(kFp8))
    return;
  if (meshOf(module).getExpert() > 1) {
    mlir::emitError(module.getLoc())
        << "the precision fp8 does not work with expert parallelism, whose products join tokens "
           "of different scales; use bf16, or shard the experts with ZeRO";
    return;
  }
  const Symbols symbols(module);
  Weights weights;
  for (Function entry : module.getOps<Function>())
    if (phaseOf(entry) != Phase::initialize && phaseOf(entry) != Phase::apply)
      mark(entry, symbols, weights);
  const size_t count = weights.inFp8.size();
  std::string sentence =
      fmt::format("Multiplies {} linear layer{} in fp8", count, count == 1 ? "" : "s");
  if (!weights.ofOddSize.empty())
    sentence += fmt::format(", and not the {} whose sizes {} does not divide",
                            weights.ofOddSize.size(), kFp8Multiple);
  if (!collect<GroupedMatmulOp>(module).empty())
    sentence += "; the experts' grouped products stay in 16 bits";
  addDecision(module, sentence + ".");
}

} // namespace ingot::passes
