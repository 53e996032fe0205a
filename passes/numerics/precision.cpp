// Decides where values round to the model's 16-bit type. Needs a graph that is all fp32.
//
// These round: the operands and results of contractions, boundaries (residual sums, the outputs of
// fp32 regions, and their gradients), and parameters as the forward pass sees them. These never do:
// ops in fp32 regions, fp32 parameters, weight gradients, initialisation and the update. All other
// arithmetic stays fp32, between casts that fusion makes free, and reads a contraction's operand
// unrounded. If contractions are the only forward ops that compute with a value, then the
// derivative of the op that made it, or a bias's gradient, reads the 16-bit copy too. A cache holds
// 16 bits unless an fp32 region reads it. No boundary is left.
//
//   %y = ingot.matmul %x, %w : f32   =>   %y16 = ingot.matmul (cast %x), (cast %w) : bf16
//                                         %y = ingot.cast %y16 : f32

#include "ir/transforms/ordering.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

PrecisionClass classOf(Operation* op) {
  if (mlir::isa_and_nonnull<UnstackOp, StackOp>(op))
    return PrecisionClass::movement;
  auto primitive = mlir::dyn_cast_or_null<Primitive>(op);
  return primitive ? primitive.precisionRule().kind : PrecisionClass::arithmetic;
}

/// The kinds of op that read a value, directly or through data movement.
enum Readers : uint8_t {
  kContractions = 1,
  /// Ops of the backward pass, other than sums.
  kDerivatives = 2,
  /// The rest of the forward pass, and fp32 regions.
  kOthers = 4,
};

unsigned readerOf(mlir::OpOperand& use) {
  Operation* op = use.getOwner();
  if (op->hasAttr(kFp32))
    return kOthers;
  if (classOf(op) == PrecisionClass::contraction &&
      llvm::is_contained(mlir::cast<Primitive>(op).precisionRule().halfOperands,
                         use.getOperandNumber()))
    return kContractions;
  if (!op->hasAttr(kBackward))
    return kOthers;
  return mlir::isa<ReduceOp>(op) ? 0 : kDerivatives;
}

/// The values that need no fp32 copy beside the one that their contractions read.
llvm::DenseSet<Value> findOperandsOnly(Function entry) {
  llvm::DenseMap<Value, unsigned> readers;
  llvm::DenseSet<Value> found;
  for (Operation& op : llvm::reverse(entry.front())) {
    const bool moves = classOf(&op) == PrecisionClass::movement && !op.hasAttr(kFp32);
    for (mlir::OpOperand& use : op.getOpOperands()) {
      const unsigned reader = moves ? readers.lookup(op.getResult(0)) : readerOf(use);
      readers[use.get()] |= reader;
    }
    if (!mlir::isa<Primitive>(op) || mlir::isa<View, ConstantOp>(op))
      continue;
    const unsigned sharing = op.hasAttr(kBackward) ? 0 : kDerivatives;
    for (Value result : op.getResults())
      if ((readers.lookup(result) & ~sharing) == kContractions && isFloat(result))
        found.insert(result);
  }
  return found;
}

class Rounder {
public:
  Rounder(const Symbols& symbols, Type half) : symbols_(symbols), half_(half) {}

  void run(Function entry) {
    findWeightGradients(entry);
    const llvm::DenseSet<Value> operandsOnly = findOperandsOnly(entry);
    for (Operation* op : llvm::to_vector(llvm::make_pointer_range(entry.front()))) {
      if (auto read = mlir::dyn_cast<ReadOp>(op); read && isRoundedParameter(read))
        roundForAllUsers(read);
      if (auto write = mlir::dyn_cast<WriteOp>(op);
          write && symbols_.state(write.getState()).getType() != write.getValue().getType())
        write.getValueMutable().assign(narrow(write.getValue()));
      if (op->hasAttr(kFp32))
        continue;
      const PrecisionClass kind = classOf(op);
      if (kind == PrecisionClass::contraction)
        roundContraction(mlir::cast<Primitive>(op));
      else if (kind == PrecisionClass::lookup && isRoundedParameter(op->getOperand(0)))
        roundForAllUsers(op->getResult(0));
      else if (kind == PrecisionClass::boundary && rankOf(op->getResult(0)) > 0)
        op->getResult(0).replaceAllUsesWith(widen(narrow(op->getOperand(0)), op));
      for (Value result : op->getResults())
        if (operandsOnly.contains(result) && elementOf(result) != half_ && !result.use_empty())
          roundForAllUsers(result);
    }
  }

private:
  /// Finds the values that are added into a parameter's gradient with no sum over the batch in
  /// between. The products for a weight that was broadcast over a batch count too, if only such a
  /// sum uses them.
  void findWeightGradients(Function entry) {
    SmallVector<Value> stack;
    for (StateWrite write : entry.getOps<StateWrite>())
      if (isWeightGradient(symbols_.state(write.getState())))
        stack.push_back(write.getValue());
    while (!stack.empty()) {
      const Value value = stack.pop_back_val();
      Operation* op = value.getDefiningOp();
      if (!op || !op->hasAttr(kBackward) || !weightGradients_.insert(value).second)
        continue;
      if (auto last = mlir::dyn_cast<LastOp>(op))
        stack.push_back(last.getCarry().getDefiningOp<CarryOp>().next());
      else if (mlir::isa<ScatterAddOp>(op) ||
               (mlir::isa<ReduceOp>(op) && op->getOperand(0).hasOneUse() &&
                op->getOperand(0).getDefiningOp<MatmulOp>()))
        stack.push_back(op->getOperand(0));
      else if (classOf(op) == PrecisionClass::movement ||
               (op->hasTrait<Pointwise>() && classOf(op) != PrecisionClass::boundary))
        llvm::append_range(stack, op->getOperands());
    }
  }

  bool isRoundedParameter(Value value) const {
    auto read = value.getDefiningOp<ReadOp>();
    StateOp state = read ? symbols_.state(read.getState()) : nullptr;
    return state && state.getRole() == Role::parameter && !state.getFp32();
  }

  void roundContraction(Primitive op) {
    const PrecisionRule rule = op.precisionRule();
    for (unsigned position : rule.halfOperands)
      if (position < op->getNumOperands())
        op->setOperand(position, narrow(op->getOperand(position)));
    for (unsigned position : rule.halfResults) {
      Value result = op->getResult(position);
      if (weightGradients_.contains(result))
        continue;
      result.setType(typeOf(result).clone(half_));
      const Value wide = widen(result, op);
      result.replaceAllUsesExcept(wide, wide.getDefiningOp());
    }
  }

  void roundForAllUsers(Value value) {
    if (halfSourceOf(value))
      return;
    const Value narrowed = narrow(value);
    Operation* narrowing = narrowed.getDefiningOp();
    // A lookup from a parameter reads the master and rounds only the rows that it picks.
    value.replaceUsesWithIf(widen(narrowed, narrowing), [&](mlir::OpOperand& use) {
      return use.getOwner() != narrowing &&
             !(classOf(use.getOwner()) == PrecisionClass::lookup && isRoundedParameter(value));
    });
  }

  Value halfSourceOf(Value value) const {
    auto cast = value.getDefiningOp<CastOp>();
    return cast && elementOf(cast.getX()) == half_ ? cast.getX() : Value();
  }

  /// The value in 16 bits. The cast comes before any data movement, which then moves half the
  /// bytes.
  Value narrow(Value value) {
    if (const Value source = halfSourceOf(value))
      return source;
    if (const Value known = narrowed_.lookup(value))
      return known;
    Operation* op = value.getDefiningOp();
    Builder b = op ? Builder::after(op) : Builder(value.getLoc(), &value.getParentBlock()->front());
    if (classOf(op) != PrecisionClass::movement)
      return narrowed_[value] = b.cast(value, half_);
    const auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return isFloat(operand) ? narrow(operand) : operand;
    });
    Operation* moved = b.clone(*op);
    moved->setOperands(operands);
    moved->getResult(0).setType(typeOf(value).clone(half_));
    return narrowed_[value] = moved->getResult(0);
  }

  static Value widen(Value value, Operation* after) {
    Builder b = Builder::after(after);
    return b.cast(value, b.getF32Type());
  }

  const Symbols& symbols_;
  Type half_;
  llvm::DenseSet<Value> weightGradients_;
  llvm::DenseMap<Value, Value> narrowed_;
};

/// Changes the types of the caches and of their reads, and leaves their writes to the Rounder.
void narrowCaches(mlir::ModuleOp module, const Symbols& symbols, Type half) {
  llvm::DenseMap<Operation*, SmallVector<ReadOp>> reads;
  for (ReadOp read : collect<ReadOp>(module))
    reads[symbols.state(read.getState())].push_back(read);
  const auto isInRegion = [](ReadOp read) {
    return llvm::any_of(read->getUsers(), [](Operation* user) { return user->hasAttr(kFp32); });
  };
  for (StateOp state : module.getOps<StateOp>()) {
    if (state.getRole() != Role::cache || llvm::any_of(reads[state], isInRegion))
      continue;
    const auto type = mlir::cast<mlir::RankedTensorType>(state.getType()).clone(half);
    state.setType(type);
    for (ReadOp read : reads[state]) {
      read.getResult().setType(type);
      Builder b = Builder::after(read);
      const Value wide = b.cast(read, b.getF32Type());
      read.getResult().replaceAllUsesExcept(wide, wide.getDefiningOp());
    }
  }
}

} // namespace

void precision(mlir::ModuleOp module) {
  const Symbols symbols(module);
  const OptionsAttr options = kOptions.of(module);
  if (isHalf(options.getPrecision()))
    narrowCaches(module, symbols, options.getPrecision());
  for (Function entry : module.getOps<Function>()) {
    if (isHalf(options.getPrecision()) && phaseOf(entry) != Phase::initialize &&
        phaseOf(entry) != Phase::apply)
      Rounder(symbols, options.getPrecision()).run(entry);
    for (BoundaryOp boundary : entry.getOps<BoundaryOp>())
      boundary.replaceAllUsesWith(boundary.getX());
    eraseDeadOps(entry.front());
  }
}

} // namespace ingot::passes
