// Megatron-style tensor and sequence parallelism: splits each micro-batch's work over the mesh axis
// `tensor`, from the hints on a few parameters. Needs the final roundings, and cross-entropies
// spelled out.
//
// A hinted parameter, its gradient and its optimizer state become one rank's parts. Every other
// tensor follows by the ops' dimension rules, and an op that cannot run on parts gets its operands
// all-gathered. Inputs and outputs stay replicated, and a replicated tensor has the same bits on
// every rank. Partial sums are exchanged in f32. Sequence parallelism reduce-scatters them along
// the sequence; the next split weight gathers its input, and the backward pass gathers it again.
//
//   %h = ingot.matmul %x, %up : [8, 64]           %h = ingot.matmul %x, %up : [8, 32]
//   %y = ingot.matmul %h, %down : [8, 16]    =>   %t = ingot.matmul %h, %down : [8, 16]
//                                                 %y = ingot.all_reduce sum %t over tensor

#include "ir/analysis/indexing.h"
#include "ir/transforms/ordering.h"
#include "passes/passes.h"
#include "passes/sharding/propagator.h"
#include "passes/sharding/tensor/propagation.h"

namespace ingot::passes {
namespace {

using sharding::StateSplits;

bool checkDivides(StateOp parameter, SplitAttr hint, int64_t ranks) {
  for (const int64_t length : hint.getSegments()) {
    const int64_t count = length / hint.getUnit();
    if (hint.getPadded() || count % ranks == 0)
      continue;
    const std::string what = hint.getUnit() > 1
                                 ? fmt::format("{} head{}", count, count == 1 ? "" : "s")
                                 : fmt::format("width of {}", count);
    mlir::emitError(parameter.getLoc())
        << "a tensor parallelism of " << ranks << " does not divide the " << what << " of '"
        << parameter.getSymName() << "'; change one or the other";
    return false;
  }
  return true;
}

/// Splits the hinted parameters, their gradients and their optimizer states; none after an error.
StateSplits splitsFromHints(mlir::ModuleOp module, int64_t ranks) {
  StateSplits states;
  // States are declared at the top of a module, so from the end an error names the first layer.
  const auto declared = llvm::to_vector(module.getOps<StateOp>());
  for (StateOp state : llvm::reverse(declared)) {
    if (const SplitAttr hint = kSplitHint.of(state)) {
      if (!checkDivides(state, hint, ranks))
        return {};
      states[state.getSymName()] = hint.along(hint.getAxis());
    }
  }
  if (states.empty())
    mlir::emitError(sharding::lineOfModel(module))
        << "a tensor parallelism of " << ranks << " has no parameter to split; mark some with "
        << "parallelize() or LinearOptions::split";
  for (StateOp state : declared)
    if (const auto parameter = kParameter.of(state);
        parameter && states.contains(parameter.getValue()))
      states[state.getSymName()] = states.lookup(parameter.getValue());
  return states;
}

/// Adds the states of a role that an entry point computes from split ones, such as an average of a
/// weight or a cache of keys.
void addFollowers(Function entry, Role role, const Symbols& symbols, StateSplits& states) {
  const sharding::Plan plan = sharding::propagate(entry, states, false);
  for (WriteOp write : entry.getOps<WriteOp>())
    if (const SplitAttr split = plan.splits.lookup(write.getValue());
        split && symbols.state(write.getState()).getRole() == role)
      states.try_emplace(write.getState(), split);
}

/// Replaces a state's `fill` by a write, which the rewriter will pad with zeros.
void writeFill(StateOp state, Function initialize) {
  const double fill = state.fillValue();
  if (fill == 0 || !initialize)
    return;
  Builder b(state.getLoc(), initialize.front().getTerminator());
  const auto type = mlir::cast<mlir::RankedTensorType>(state.getType());
  b.write(state, b.constant(type.getShape(), type.getElementType(), fill));
  state.setFill(llvm::APFloat(0.0));
}

/// Nothing waits for the small all-reduces that complete the gradients of gains and biases, so they
/// can share a bucket.
void deferGradientSums(Function entry) {
  for (AccumulateOp op : entry.getOps<AccumulateOp>())
    if (auto sum = stripViews(op.getValue()).getDefiningOp<AllReduceOp>();
        sum && op->hasAttr(kBackward))
      kDeferred.set(sum);
}

} // namespace

void tensorParallel(mlir::ModuleOp module) {
  const MeshAttr mesh = meshOf(module);
  StateSplits states =
      mesh.getTensor() > 1 ? splitsFromHints(module, mesh.getTensor()) : StateSplits();
  if (states.empty())
    return;
  Symbols symbols(module);
  for (Function apply : entriesOf(module, Phase::apply))
    addFollowers(apply, Role::user, symbols, states);
  for (Function function : entriesOf(module, Phase::function))
    addFollowers(function, Role::cache, symbols, states);
  for (StateOp state : module.getOps<StateOp>()) {
    if (const SplitAttr split = states.lookup(state.getSymName())) {
      if (split.needsPadding(mesh))
        writeFill(state, symbols.entry(Phase::initialize));
      splitState(state, split);
    }
  }

  for (Function entry : module.getOps<Function>()) {
    eraseDeadOps(entry.front());
    // An entry without inputs has no sequence.
    const bool sequence =
        parallelismOf(module).getSequenceParallel() && entry.getNumArguments() > 0;
    rewrite(entry, sharding::propagate(entry, states, sequence), symbols);
    deferGradientSums(entry);
  }
}

} // namespace ingot::passes
