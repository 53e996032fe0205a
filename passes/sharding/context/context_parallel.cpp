// All-to-all (Ulysses) context parallelism: splits each micro-batch's sequences over the mesh axis
// `context`. Needs the final roundings, and losses that are not yet cut into chunks of rows.
//
// Attention runs on all positions and a part of the heads, and all-to-alls swap those parts for
// parts of the sequence. Every other tensor follows by the ops' dimension rules, and an op that
// looks along the sequence gets its operands all-gathered. Inputs, outputs and states stay
// replicated. What a rank adds to a weight's gradient is its own positions' share, which the
// data-parallel pass sums with those of the other replicas. Named functions run whole.
//
//   %y = ingot.attention %q, %k, %v          %q2 = ingot.all_to_all %q over context : [1, 4, 2, 8]
//          : [1, 8, 2, 8]               =>   %y2 = ingot.attention %q2, %k2, %v2 : [1, 8, 1, 8]
//                                            %y = ingot.all_to_all %y2 over context

#include "ir/transforms/ordering.h"
#include "passes/passes.h"
#include "passes/sharding/context/propagation.h"
#include "passes/sharding/propagator.h"

#include <numeric>

namespace ingot::passes {
namespace {

constexpr MeshAxes kHeadAxes = MeshAxes::context | MeshAxes::tensor;

bool checkDivides(Operation* attention) {
  const MeshAttr mesh = meshOf(attention);
  const int64_t ranks = mesh.ranks(MeshAxes::context);
  const auto refuse = [&](const std::string& what) {
    mlir::emitError(attention->getLoc())
        << "a context parallelism of " << ranks << what << "; change one or the other";
    return false;
  };
  for (const Value x : attention->getOperands().take_front(2))
    if (const int64_t length = shapeOf(x)[1]; length % ranks != 0)
      return refuse(fmt::format(" does not divide attention's sequence of {}", length));
  const int64_t heads = shapeOf(attention->getOperand(0))[2];
  if (heads % mesh.ranks(kHeadAxes) == 0)
    return true;
  const std::string tensor =
      mesh.getTensor() > 1 ? fmt::format(" times a tensor parallelism of {}", mesh.getTensor())
                           : "";
  return refuse(
      fmt::format("{} does not divide attention's {} head{}", tensor, heads, heads > 1 ? "s" : ""));
}

/// Repeats the keys' and values' heads until each rank can take whole ones.
void repeatKeyHeads(Operation* attention) {
  const int64_t groups = shapeOf(attention->getOperand(1))[2];
  const int64_t copies = std::lcm(groups, meshOf(attention).ranks(kHeadAxes)) / groups;
  if (copies == 1)
    return;
  Builder before = Builder::before(attention);
  Builder after = Builder::after(attention);
  for (const unsigned i : {1, 2}) {
    const Value x = attention->getOperand(i);
    const ArrayRef<int64_t> shape = shapeOf(x);
    const Dims apart = {shape[0], shape[1], groups, copies, shape[3]};
    const Value once = before.reshape(x, {shape[0], shape[1], groups, 1, shape[3]});
    const Value repeated = before.reshape(before.broadcast(once, apart),
                                          {shape[0], shape[1], groups * copies, shape[3]});
    attention->setOperand(i, repeated);
    if (!mlir::isa<AttentionGradOp>(attention))
      continue;
    Value gradient = attention->getResult(i);
    gradient.setType(repeated.getType());
    const Value terms = after.reshape(gradient, apart);
    const Value sum = after.reduce(Reducer::sum, after.cast(terms, after.getF32Type()), {3});
    gradient.replaceAllUsesExcept(after.cast(after.reshape(sum, shape), elementOf(x)),
                                  terms.getDefiningOp());
  }
}

} // namespace

void contextParallel(mlir::ModuleOp module) {
  const int64_t ranks = meshOf(module).ranks(MeshAxes::context);
  if (ranks == 1)
    return;
  Symbols symbols(module);
  bool hasAttention = false;
  for (Function entry : module.getOps<Function>()) {
    if (phaseOf(entry) == Phase::function)
      continue;
    eraseDeadOps(entry.front());
    const SmallVector<Operation*> attention = sharding::attentionToSplit(entry);
    if (!llvm::all_of(attention, checkDivides))
      return;
    hasAttention |= !attention.empty();
    llvm::for_each(attention, repeatKeyHeads);
    if (!attention.empty() || !entry.getOps<AccumulateOp>().empty())
      rewrite(entry, sharding::propagateFrom(entry, attention, symbols), symbols);
  }
  if (!hasAttention)
    mlir::emitError(sharding::lineOfModel(module))
        << "a context parallelism of " << ranks
        << " needs a model with attention, outside any scan, expert or named function";
}

} // namespace ingot::passes
