// A trained weight's 16-bit copy is kept wherever that moves fewer bytes than rounding the weight
// where it is used. Each rung gives one up.

#include "ir/sharding.h"
#include "passes/memory/ladder.h"
#include "passes/memory/weight_copies.h"
#include "passes/plan/cost_model.h"

#include <llvm/ADT/MapVector.h>

#include <map>

namespace ingot::passes {
namespace {

/// Whether the op is the first of the three that scale a value and round it to fp8.
bool widensForFp8(Operation* op) {
  const auto roundsToFp8 = [](Operation* user) {
    return mlir::isa<CastOp>(user) && isFp8(elementOf(user->getResult(0)));
  };
  return mlir::isa<CastOp>(op) && llvm::any_of(op->getUsers(), [&](Operation* scaling) {
           return llvm::any_of(scaling->getUsers(), roundsToFp8);
         });
}

/// The products that read a rounded weight in a micro-batch.
struct Readers {
  void add(Value rounded) {
    for (Operation* user : rounded.getUsers()) {
      if (mlir::isa<View>(user))
        add(user->getResult(0));
      else if (mlir::isa<MatmulOp, GroupedMatmulOp>(user) || widensForFp8(user))
        ++(user->hasAttr(kBackward) ? backward : forward);
    }
  }

  int forward = 0;
  int backward = 0;
};

/// The time that a copy saves in a step of one micro-batch. With more micro-batches it saves more.
double secondsSaved(StateOp parameter, const Readers& readers) {
  auto module = parameter->getParentOfType<mlir::ModuleOp>();
  const Rates& rates = Target::of(module).rates;
  const auto count =
      static_cast<double>(mlir::cast<mlir::ShapedType>(parameter.getType()).getNumElements());
  // The cost is either two more bytes for each weight in a kernel that runs anyway, or a cast
  // kernel.
  const double inPassing = 2 * count / rates.memoryBytes;
  const double apart = Work{.memoryBytes = 6 * count}.seconds(rates);

  const double without =
      Target::of(module).fusesIntoMatmul
          ? inPassing * (readers.forward + readers.backward)
          : apart * (std::min(readers.forward, 1) + std::min(readers.backward, 1));
  // Under ZeRO the new weight comes out of a gather.
  return without - (zeroStageOf(parameter) > 0 ? apart : inPassing);
}

} // namespace

Ladder keepWeightCopies(mlir::ModuleOp module) {
  const Symbols symbols(module);
  const Type half = kOptions.of(module).getPrecision();
  llvm::DenseSet<Operation*> trained;
  llvm::MapVector<StateOp, Readers> rounded;
  for (Function accumulate : entriesOf(module, Phase::accumulate)) {
    Function apply = symbols.entry(stepOf(accumulate), Phase::apply);
    if (!apply)
      continue;
    for (WriteOp write : apply.getOps<WriteOp>())
      trained.insert(symbols.state(write.getState()));
    for (CastOp cast : accumulate.getOps<CastOp>())
      if (auto read = cast.getX().getDefiningOp<ReadOp>();
          read && isHalf(half) && elementOf(cast) == half)
        rounded[symbols.state(read.getState())].add(cast);
  }

  std::multimap<double, Rung> byPrice;
  for (const auto& [key, readers] : rounded) {
    StateOp state = key;
    if (state.getRole() != Role::parameter || !trained.contains(state) || !mayKeepCopy(state))
      continue;
    const double seconds = secondsSaved(state, readers);
    if (seconds <= 0)
      continue;
    Draft().mark(state, kKeepsCopy);
    const Rung rung = {.seconds = seconds,
                       .bytes = mlir::cast<mlir::ShapedType>(state.getType()).getNumElements() *
                                bytesOf(half),
                       .action = "Rounds layer by layer the weights of",
                       .subject = layerPattern(state),
                       .apply = [state](const Draft& draft) { draft.unmark(state, kKeepsCopy); }};
    byPrice.emplace(rung.price(), rung);
  }
  Ladder ladder;
  llvm::append_range(ladder.rungs, llvm::make_second_range(byPrice));
  if (kMemory.of(module).getRecompute() != RecomputeLevel::none)
    ladder.required = ladder.rungs.size();
  return ladder;
}

} // namespace ingot::passes
