// Holds each parameter that no step trains in 16 bits, without an fp32 master. Needs the final
// roundings, and tensors that are not yet sharded.
//
// By default this applies to a weight that every entry point rounds before it computes with it, so
// no bit changes. The option `frozen` instead holds all frozen weights in one type, except those of
// fp32 regions. The runtime rounds the values that it loads, and keeps the originals for
// checkpoints. Each weight gets an entry point that computes its initial values again in f32, a
// piece at a time. Under NF4, the weights of linear layers other than heads get only that entry
// point and a mark for pack-weights.
//
//   ingot.state parameter @w : f32             ingot.state parameter @w : bf16
//   %h = ingot.cast (ingot.read @w)       =>   %h = ingot.read @w
//   ingot.write @w, %first                     ingot.write @w, (ingot.cast %first)

#include "ir/analysis/heads.h"
#include "ir/element_types.h"
#include "ir/interpreter/array.h"
#include "ir/transforms/copier.h"
#include "ir/transforms/ordering.h"
#include "passes/passes.h"
#include "passes/plan/plan.h"

#include <fmt/format.h>
#include <llvm/ADT/MapVector.h>

namespace ingot::passes {
namespace {

/// A piece shares the arena with a step's temporaries, and is small beside them.
constexpr int64_t kPieceElements = 1 << 16;

struct Weight {
  SmallVector<ReadOp> reads;
  /// Null if the weight starts as its state's fill.
  WriteOp initial;
  bool isTrained = false;
};

llvm::MapVector<StateOp, Weight> weightsOf(mlir::ModuleOp module, const Symbols& symbols) {
  llvm::MapVector<StateOp, Weight> weights;
  for (ReadOp read : collect<ReadOp>(module))
    if (StateOp state = symbols.state(read.getState()); state.getRole() == Role::parameter)
      weights[state].reads.push_back(read);
  for (WriteOp write : collect<WriteOp>(module)) {
    auto* weight = weights.find(symbols.state(write.getState()));
    if (weight != weights.end() && phaseOf(write->getParentOfType<Function>()) == Phase::initialize)
      weight->second.initial = write;
    else if (weight != weights.end())
      weight->second.isTrained = true;
  }
  // A replay has gradients and no update.
  for (StateOp state : module.getOps<StateOp>())
    if (state.getRole() == Role::gradient)
      if (auto* weight = weights.find(symbols.parameterOf(state)); weight != weights.end())
        weight->second.isTrained = true;
  return weights;
}

bool isProduct(Operation* op) { return mlir::isa<MatmulOp, GroupedMatmulOp>(op); }

/// Whether nothing sees more of `value` than its rounding to `half`.
bool isOnlyRounded(Value value, Type half) {
  return llvm::all_of(value.getUsers(), [&](Operation* user) {
    if (mlir::isa<CastOp>(user))
      return elementOf(user->getResult(0)) == half;
    return mlir::isa<View, GatherOp>(user) && isOnlyRounded(user->getResult(0), half);
  });
}

/// Null if the weight stays in f32.
Type heldType(StateOp state, const Weight& weight, OptionsAttr options) {
  const bool isChosen =
      !mlir::isa<mlir::NoneType>(options.getFrozen()) && !state->hasAttr(kTrained);
  const Type type = isChosen ? options.getFrozen() : options.getPrecision();
  if (weight.isTrained || state.getFp32() || !isHalf(type))
    return {};
  const auto isRounded = [&](ReadOp read) { return isOnlyRounded(read, type); };
  return isChosen || llvm::all_of(weight.reads, isRounded) ? type : Type();
}

/// Adds the ops that compute with a value, or with a rounding or a view of it.
void addUsers(Value value, SmallVector<mlir::OpOperand*>& uses) {
  for (mlir::OpOperand& use : value.getUses())
    if (mlir::isa<View, CastOp>(use.getOwner()))
      addUsers(use.getOwner()->getResult(0), uses);
    else
      uses.push_back(&use);
}

/// The products of the forward passes that another product follows.
llvm::DenseSet<Operation*> innerProductsOf(mlir::ModuleOp module) {
  llvm::DenseSet<Operation*> inner;
  for (Function entry : module.getOps<Function>()) {
    const auto forward =
        llvm::filter_to_vector(llvm::make_pointer_range(entry.front()),
                               [](Operation* op) { return !op->hasAttr(kBackward); });
    const llvm::DenseSet<Operation*> heads = headsAmong(forward);
    for (Operation* op : forward)
      if (isProduct(op) && !heads.contains(op))
        inner.insert(op);
  }
  return inner;
}

/// Whether a weight is a frozen matrix that only products use, and no head.
bool suitsNf4(StateOp state, const Weight& weight, const llvm::DenseSet<Operation*>& inner) {
  if (weight.isTrained || state->hasAttr(kTrained) || state.getFp32() ||
      rankOf(ReadOp(weight.reads.front())) < 2)
    return false;
  SmallVector<mlir::OpOperand*> uses;
  for (ReadOp read : weight.reads)
    addUsers(read, uses);
  const auto isFactor = [](mlir::OpOperand* use) {
    return isProduct(use->getOwner()) && use->getOperandNumber() < 2;
  };
  return llvm::all_of(uses, isFactor) &&
         llvm::any_of(uses, [&](mlir::OpOperand* use) { return inner.contains(use->getOwner()); });
}

/// Whether the op can make any of its elements from their positions alone.
bool followsPositions(Operation* op) {
  if (auto random = mlir::dyn_cast<RandomOp>(op))
    return !random.getPositions();
  if (mlir::isa<BroadcastOp>(op))
    return countOf(op->getOperand(0)) == 1;
  return op->hasTrait<Pointwise>() || mlir::isa<IotaOp>(op) || splatOf(op->getResult(0));
}

/// Makes an entry point that returns a whole tensor return the piece that `kPiece` numbers. An
/// initializer that looks across elements stays as it is, with one piece.
void cutIntoPieces(Function entry, Symbols& symbols) {
  Operation* const end = entry.front().getTerminator();
  const int64_t count = countOf(end->getOperand(0));
  const auto large = llvm::filter_to_vector(
      llvm::make_pointer_range(entry.front().without_terminator()),
      [](Operation* op) { return countOf(op->getResult(0)) > kPieceElements; });
  const auto isCut = [&](Operation* op) {
    return followsPositions(op) && countOf(op->getResult(0)) == count &&
           llvm::all_of(op->getUsers(), [&](Operation* user) {
             return user == end || llvm::is_contained(large, user);
           });
  };
  if (large.empty() || count > INT32_MAX - kPieceElements || !llvm::all_of(large, isCut))
    return;

  Builder b(entry.getLoc(), &entry.front().front());
  const Value start = b.read(symbols.control(kPiece)) * static_cast<double>(kPieceElements);
  const Value positions = b.iota({kPieceElements}, 0) + start;
  for (Operation* op : large) {
    b.setInsertionPoint(op);
    Value result = op->getResult(0);
    if (const std::optional<double> splat = splatOf(result))
      result.replaceAllUsesWith(b.constant({kPieceElements}, elementOf(result), *splat));
    else if (mlir::isa<BroadcastOp>(op))
      result.replaceAllUsesWith(b.broadcast(b.reshape(op->getOperand(0), {1}), {kPieceElements}));
    else if (mlir::isa<IotaOp>(op))
      result.replaceAllUsesWith(positions);
    else
      result.setType(typeOf(result).clone({kPieceElements}));
    if (auto random = mlir::dyn_cast<RandomOp>(op))
      random.getPositionsMutable().assign(positions);
  }
  entry.setFunctionType(b.getFunctionType({}, end->getOperandTypes()));
  eraseDeadOps(entry.front());
}

void addInitialEntry(StateOp state, Value first, Symbols& symbols) {
  Function entry = symbols.addEntry(Phase::initialize_piece, {}, state);
  entry->setLoc(state.getLoc());
  Builder b(state.getLoc(), entry.front().getTerminator());
  Copier copier(b);
  copier.leaf = [](Value) { return Value(); };
  addOutput(entry, copier.copy(first), state.getSymName());
  cutIntoPieces(entry, symbols);
}

void roundFirstValue(StateOp state, WriteOp initial, Type half, Symbols& symbols) {
  if (!initial) {
    const double fill = state.fillValue();
    Function initialize = symbols.entry(Phase::initialize);
    if (!initialize || roundTo(fill, half) == fill)
      return;
    Builder b(state.getLoc(), initialize.front().getTerminator());
    const auto type = mlir::cast<mlir::ShapedType>(state.getType());
    initial = b.make<WriteOp>(state.getSymName(),
                              Value(b.constant(type.getShape(), type.getElementType(), fill)));
    state.setFill(llvm::APFloat(0.0));
  }
  addInitialEntry(state, initial.getValue(), symbols);
  Builder b = Builder::before(initial);
  initial.getValueMutable().assign(b.cast(initial.getValue(), half));
}

void markForNf4(StateOp state, const Weight& weight, Symbols& symbols) {
  ReadOp read = weight.reads.front();
  Builder b(state.getLoc(), read);
  const Value fill = b.like(read, state.fillValue());
  addInitialEntry(state, weight.initial ? WriteOp(weight.initial).getValue() : fill, symbols);
  kNf4Shape.set(state, b.getDenseI64ArrayAttr(shapeOf(read)));
}

void readAs(ReadOp read, Type type) {
  const auto users = llvm::to_vector(read->getUsers());
  read.getResult().setType(mlir::cast<mlir::RankedTensorType>(type));
  Builder b = Builder::after(read);
  const Value wide = b.cast(read, b.getF32Type());
  for (Operation* user : users) {
    if (mlir::isa<CastOp>(user) && user->getResult(0).getType() == type)
      user->replaceAllUsesWith(read);
    user->replaceUsesOfWith(read, wide);
  }
}

} // namespace

void frozenWeights(mlir::ModuleOp module) {
  const OptionsAttr options = kOptions.of(module);
  Symbols symbols(module);
  int64_t bytes = 0;
  Type held;
  const bool wantsNf4 = module->hasAttr(kNf4);
  const auto inner = wantsNf4 ? innerProductsOf(module) : llvm::DenseSet<Operation*>();
  bool hasNf4 = false;
  for (auto& [key, weight] : weightsOf(module, symbols)) {
    StateOp state = key;
    if (wantsNf4 && suitsNf4(state, weight, inner)) {
      markForNf4(state, weight, symbols);
      hasNf4 = true;
      continue;
    }
    const Type half = heldType(state, weight, options);
    if (!half)
      continue;
    held = half;
    roundFirstValue(state, weight.initial, half, symbols);
    state.setType(mlir::cast<mlir::RankedTensorType>(state.getType()).clone(half));
    for (const ReadOp read : weight.reads)
      readAs(read, state.getType());
    bytes += bytesOf(ReadOp(weight.reads.front()).getResult());
  }
  if (wantsNf4 && !hasNf4)
    mlir::emitError(module.getLoc())
        << "nf4 has nothing to hold: the model has no frozen linear layer besides its head; train "
           "with --lora, or freeze some";
  if (!held && !hasNf4)
    return;
  for (Function entry : module.getOps<Function>())
    eraseDeadOps(entry.front());
  if (held)
    addDecision(module, fmt::format("Holds {} of frozen weights in {}, with no fp32 master.",
                                    describeBytes(bytes), nameOf(held)));
}

} // namespace ingot::passes
