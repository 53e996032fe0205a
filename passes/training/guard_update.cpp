// Adds to each step's apply entry, which holds the optimizer's rule, what every optimizer needs:
// unscaling, gradient clipping and the skipping of steps that are not finite.
//
// The rule's reads of gradients become unscaled and clipped, and each of its writes becomes
// conditional on a finite global norm, so a skipped step needs no round trip to the host. An
// infinity or a NaN in any gradient makes the norm non-finite, so there is no separate check. A
// step with a bad index that the host has not seen yet is skipped too.
//
// A step with `tries_update` first runs its rule as a trial that writes nothing, and is skipped if
// the trial makes a weight or an optimizer state infinite or NaN.
//
//   %g = ingot.read @gradient      =>   %g = ingot.mul (ingot.read @gradient), %factor
//   ingot.write @w, %new                ingot.write @w, select(%finite, %new, @w)

#include "ir/analysis/row_sparsity.h"
#include "ir/transforms/rerun.h"
#include "passes/passes.h"
#include "passes/sharding/data/shards.h"

#include <cmath>

namespace ingot::passes {
namespace {

/// Keeps the clipping factor finite at a zero norm; PyTorch's value.
constexpr double kClipEpsilon = 1e-6;
/// A row-sparse table's rows are summed in a tree with this fan-out, until so few sums are left.
constexpr int64_t kRowsInBlock = 64;
constexpr int64_t kMostRowSums = 16384;

/// The gradients of parameters, not of inputs, sorted by path.
SmallVector<StateOp> parameterGradients(Symbols& symbols, llvm::StringRef step) {
  SmallVector<StateOp> gradients = symbols.states(step, Role::gradient);
  llvm::erase_if(gradients, std::not_fn(isWeightGradient));
  llvm::sort(gradients, [](StateOp a, StateOp b) { return a.getSymName() < b.getSymName(); });
  return gradients;
}

/// The sums of the states that are split over the same groups of ranks, by block.
struct Sums {
  SmallVector<MeshAxes, 2> groups;
  SmallVector<Value> sums;
};

Value blockSums(Builder& b, Value terms, int64_t block) {
  const Type sums = typeOf(terms).clone({llvm::divideCeilSigned(countOf(terms), block)});
  return b.apply<BlockSumsOp>(sums, terms, block);
}

/// An order in which a sum over a few rows, with zeros in all others, is quick to find.
Value sumsByRow(Builder& b, Value terms) {
  Value sums = blockSums(b, terms, shapeOf(terms)[1]);
  while (countOf(sums) > kMostRowSums)
    sums = blockSums(b, sums, kRowsInBlock);
  return sums;
}

/// The sum of one term for each element of the states, however many ranks hold it.
Term sumOver(Builder& b, ArrayRef<StateOp> states, llvm::function_ref<Value(StateOp)> termsOf,
             ArrayRef<StateOp> rowSparse = {}) {
  SmallVector<Sums> kinds;
  for (StateOp state : states) {
    const auto groups =
        llvm::map_to_vector<2>(shardingOf(state).getSplits(), std::mem_fn(&SplitAttr::getMeshAxes));
    auto* kind = llvm::find_if(kinds, [&](const Sums& other) { return other.groups == groups; });
    if (kind == kinds.end())
      kind = &kinds.emplace_back(Sums{groups});
    const Value terms = termsOf(state);
    kind->sums.push_back(llvm::is_contained(rowSparse, state)
                             ? sumsByRow(b, terms)
                             : blockSums(b, terms, normBlock(countOf(terms))));
  }
  Term total = b.constant({}, b.getF32Type(), 0);
  for (const Sums& kind : kinds) {
    Value sum = b.reduceAll(Reducer::sum, b.concat(kind.sums, 0));
    for (const MeshAxes axes : kind.groups)
      sum = allReduce(b, Reducer::sum, sum, axes);
    total = total + sum;
  }
  return total;
}

Term globalNorm(Builder& b, ArrayRef<StateOp> gradients, ArrayRef<StateOp> rowSparse,
                Value unscale) {
  const auto squares = [&](StateOp state) -> Value {
    const Term gradient = b.read(state) * unscale;
    return gradient * gradient;
  };
  return b.apply<SqrtOp>(sumOver(b, gradients, squares, rowSparse));
}

/// Gives 0 if all that the optimizer's rule changes is finite, and otherwise NaN. The rule starts
/// at `first`. Its copy consists of backward ops, so simplify does not merge the two, and no new
/// weight waits in memory.
Value tryRule(Operation* first, Symbols& symbols, ArrayRef<WriteOp> writes) {
  llvm::DenseSet<Operation*> rule;
  for (Operation* op = first; op; op = op->getNextNode())
    rule.insert(op);
  llvm::MapVector<StateOp, Value> changes;
  for (WriteOp write : writes)
    if (StateOp state = symbols.state(write.getState()); state.getRole() != Role::user)
      changes[state] = write.getValue();

  Builder b(first->getParentOp()->getLoc(), first);
  b.addAttribute(kBackward);
  SmallVector<Operation*> users;
  const auto states = llvm::to_vector(llvm::make_first_range(changes));
  const Value total = sumOver(b, states, [&](StateOp state) -> Value {
    const Term next = b(changes[state]);
    const Term old = b.read(state);
    kBackward.set(Value(old).getDefiningOp());
    // An infinity that was there before, such as a mask's, is no fault.
    const Value changed = b.compare(Comparison::ne, next, old);
    const Value zeroOrNan = next - next;
    users.append({changed.getDefiningOp(), zeroOrNan.getDefiningOp()});
    return b.onlyWhere(changed, zeroOrNan);
  });
  rerunFor(users, [&](Operation* op) { return rule.contains(op); });
  return total;
}

Term clipFactor(Builder& b, Term clip, Term norm) {
  const Value one = b.like(norm, 1);
  const Value shrink = b.apply<MinOp>(clip / (norm + kClipEpsilon), one);
  return b.select(b.compare(Comparison::gt, clip, 0.0), shrink, one);
}

void guard(mlir::ModuleOp module, Symbols& symbols, Function entry) {
  const llvm::StringRef step = stepOf(entry);
  const auto reads = llvm::to_vector(entry.getOps<ReadOp>());
  const auto writes = llvm::to_vector(entry.getOps<WriteOp>());
  Operation* rule = &entry.front().front();
  Builder b(entry.getLoc(), rule);
  const Type scalar = mlir::RankedTensorType::get({}, b.getF32Type());
  auto state = [&](Purpose purpose, Type type) {
    return symbols.declare(StateId::of(step, purpose), type);
  };
  auto report = [&](Purpose purpose, Value value) {
    b.write(state(purpose, value.getType()), value);
  };

  const Term scale = readLossScale(b, module, symbols, step);
  const Term microBatches = b.cast(b.read(symbols.control(kMicroBatches)), b.getF32Type());
  const Term divisor = scale * microBatches;
  // Dividing once here saves a division for each element; for a power of two the bits are the same.
  const Term unscale = b.like(divisor, 1) / divisor;
  const SmallVector<StateOp> gradients = parameterGradients(symbols, step);
  const Term norm = globalNorm(b, gradients, rowSparseGradients(entry, symbols), unscale);
  Value sound = b.compare(Comparison::lt, norm, HUGE_VAL);
  if (const Value fault = readFault(b, symbols, step))
    sound = b.apply<AndOp>(sound, b.apply<NotOp>(fault));
  const Term clip = b.read(symbols.declare({step, Role::hyperparameter, "clip"}, scalar));
  const Term factor = unscale * clipFactor(b, clip, norm);
  const llvm::DenseSet<Operation*> isGradient(gradients.begin(), gradients.end());
  for (ReadOp read : reads) {
    if (!isGradient.contains(symbols.state(read.getState())))
      continue;
    Builder after = Builder::after(read);
    const Value clipped = after(read) * factor;
    read.getResult().replaceAllUsesExcept(clipped, clipped.getDefiningOp());
  }
  if (triesUpdate(module, step)) {
    const Value trial = tryRule(rule, symbols, writes);
    report(Purpose::trial, trial);
    sound = b.apply<AndOp>(sound, b.compare(Comparison::eq, trial, 0.0));
  }

  const Term applied = b.cast(sound, b.getI32Type());
  report(Purpose::updates, b.read(state(Purpose::updates, Value(applied).getType())) + applied);
  report(Purpose::skipped, 1 - applied);
  report(Purpose::loss, b.read(state(Purpose::loss_sum, scalar)) / microBatches);
  report(Purpose::grad_norm, norm);
  report(Purpose::loss_scale, scale);
  report(Purpose::gradient_divisor, divisor);

  for (WriteOp write : writes) {
    Builder before = Builder::before(write);
    const Value old = before.read(symbols.state(write.getState()));
    write.getValueMutable().assign(before.select(sound, write.getValue(), old));
  }
}

} // namespace

void guardUpdate(mlir::ModuleOp module) {
  Symbols symbols(module);
  for (Function entry : entriesOf(module, Phase::apply))
    guard(module, symbols, entry);
}

} // namespace ingot::passes
