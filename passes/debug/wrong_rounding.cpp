// The precision pass adds casts, removes boundaries and moves data in 16 bits, but keeps every op
// that computes. So the versions of an entry point before and after the pass can be walked side by
// side, from each such op back to the ops whose results it reads. The precision table says whether
// each of these paths rounds.

#include "passes/debug/wrong_rounding.h"

#include "passes/passes.h"

#include <llvm/ADT/TypeSwitch.h>

namespace ingot::passes {
namespace {

bool isInRegion(Operation* op) { return op && op->hasAttr(kFp32); }
bool isBackward(Operation* op) { return op && op->hasAttr(kBackward); }

/// Whether the use is one of a product's factors or a linear layer's bias, outside fp32 regions.
bool isFactor(mlir::OpOperand& use) {
  Operation* op = use.getOwner();
  if (!isProduct(op) || isInRegion(op) || !isFloat(use.get()))
    return false;
  return llvm::TypeSwitch<Operation*, bool>(op)
      .Case([&](AttentionOp own) {
        return &use == &own.getQMutable() || &use == &own.getKMutable() ||
               &use == &own.getVMutable();
      })
      .Case([&](AttentionGradOp own) {
        return &use == &own.getQMutable() || &use == &own.getKMutable() ||
               &use == &own.getVMutable() || &use == &own.getDOutMutable();
      })
      .Case([&](LinearCrossEntropyGradOp own) { return &use != &own.getDLossMutable(); })
      .Default(true);
}

/// Whether a product outside fp32 regions makes the value, and not as a statistic or a loss.
bool isProductResult(Value value) {
  Operation* op = value.getDefiningOp();
  if (!isProduct(op) || isInRegion(op))
    return false;
  return llvm::TypeSwitch<Operation*, bool>(op)
      .Case([&](AttentionOp own) { return value == own.getOut(); })
      .Case([&](AttentionGradOp own) { return value != own.getDBias(); })
      .Case([&](LinearCrossEntropyGradOp own) { return value == own.getDX(); })
      .Default(!mlir::isa<LinearCrossEntropyOp>(op));
}

/// The uses of a value, and in place of those that only move it, the uses of where it moves to.
void collectReads(Value value, llvm::SetVector<mlir::OpOperand*>& reads) {
  for (mlir::OpOperand& use : value.getUses())
    if (reads.insert(&use) && movesData(use.getOwner()) && !isInRegion(use.getOwner()))
      collectReads(use.getOwner()->getResult(0), reads);
}

/// The precision table, applied to the values of an entry point before the pass. Each answer names
/// the row of the table that asks for a rounding, and is empty if no row does.
class Table {
public:
  explicit Table(const Symbols& symbols) : symbols_(symbols) {}

  /// Whether the value rounds for all that read it.
  std::string_view rowOf(Value value) {
    const auto [known, isNew] = rows_.try_emplace(value);
    if (isNew)
      known->second = lookUp(value);
    return known->second;
  }

  /// A lookup may read a parameter's master, since only the rows that it picks must round.
  bool picksFromParameter(Operation* op) const {
    auto gather = mlir::dyn_cast_or_null<GatherOp>(op);
    return gather && isPlainParameter(gather.getTable());
  }

  bool writesCache(Operation* op) const {
    auto write = mlir::dyn_cast<WriteOp>(op);
    return write && symbols_.state(write.getState()).getRole() == Role::cache;
  }

private:
  std::string_view lookUp(Value value) const {
    Operation* op = value.getDefiningOp();
    if (!op || isInRegion(op))
      return {};
    if (isPlainParameter(value) || picksFromParameter(op))
      return "a parameter as the forward pass sees it";
    if (mlir::isa<BoundaryOp>(op) && rankOf(value) > 0)
      return "a residual sum, or what leaves an fp32 region or crosses to an expert";
    if (llvm::DenseSet<Value> seen; isProductResult(value) && !isWeightGradient(value, seen))
      return "the result of a product";
    if (!mlir::isa<View, ConstantOp, ReadOp>(op) && !isScanOp(op) && isOnlyAFactor(value))
      return "a value that only products compute with";
    return {};
  }

  bool isPlainParameter(Value value) const {
    auto read = value.getDefiningOp<ReadOp>();
    if (!read)
      return false;
    StateOp state = symbols_.state(read.getState());
    return state.getRole() == Role::parameter && !state.getFp32();
  }

  /// Whether the value goes into a weight's gradient element by element, or has no other use than
  /// to be summed into one.
  bool isWeightGradient(Value value, llvm::DenseSet<Value>& seen) const {
    if (!isBackward(value.getDefiningOp()) || !seen.insert(value).second)
      return false;
    return llvm::any_of(value.getUses(), [&](mlir::OpOperand& use) {
      Operation* user = use.getOwner();
      if (auto write = mlir::dyn_cast<StateWrite>(user))
        return ir::isWeightGradient(symbols_.state(write.getState()));
      if (auto end = mlir::dyn_cast<EndScanOp>(user))
        return llvm::any_of(end->getUsers(), [&](Operation* after) {
          auto last = mlir::dyn_cast<LastOp>(after);
          return last && last.getCarry().getDefiningOp<CarryOp>().next() == value &&
                 isWeightGradient(last, seen);
        });
      const bool goesOn =
          llvm::TypeSwitch<Operation*, bool>(user)
              .Case([](BoundaryOp) { return false; })
              .Case([&](ScatterAddOp own) { return &use == &own.getBaseMutable(); })
              .Case([&](ReduceOp) { return value.hasOneUse() && value.getDefiningOp<MatmulOp>(); })
              .Default(movesData(user) || user->hasTrait<Pointwise>());
      return goesOn && isWeightGradient(user->getResult(0), seen);
    });
  }

  /// Beside the products, the backward pass may read an activation, and may sum a gradient.
  static bool isOnlyAFactor(Value value) {
    llvm::SetVector<mlir::OpOperand*> reads;
    collectReads(value, reads);
    const auto mayShare = [&](mlir::OpOperand* use) {
      Operation* user = use->getOwner();
      if (isInRegion(user))
        return false;
      return isFactor(*use) || movesData(user) ||
             (isBackward(user) &&
              (!isBackward(value.getDefiningOp()) || mlir::isa<ReduceOp>(user)));
    };
    return llvm::all_of(reads, mayShare) &&
           llvm::any_of(reads, [](mlir::OpOperand* use) { return isFactor(*use); });
  }

  const Symbols& symbols_;
  llvm::DenseMap<Value, std::string_view> rows_;
};

/// How far the walk has followed one operand, in both versions of the entry point.
struct Path {
  Value before;
  Value after;
  /// The table's row that asks for a rounding on this path, and whether the path has one.
  std::string_view row;
  bool rounds = false;
};

class Walk {
public:
  /// Without a table, nothing may round.
  Walk(std::optional<Table> table, Type half) : table_(std::move(table)), half_(half) {}

  mlir::LogicalResult run(Function before, Function after) {
    const auto ends = [](Function entry) {
      return llvm::make_filter_range(entry.front(),
                                     [](Operation& op) { return op.getNumResults() == 0; });
    };
    for (auto [old, op] : llvm::zip(ends(before), ends(after)))
      pending_.emplace_back(&old, &op);
    while (!pending_.empty()) {
      const auto [old, op] = pending_.pop_back_val();
      if (!checked_.insert(op).second)
        continue;
      if (!isSameOp(old, op))
        return refuseChange(old);
      for (auto [oldUse, use] : llvm::zip(old->getOpOperands(), op->getOpOperands()))
        if (mlir::failed(checkRead(oldUse, use)))
          return mlir::failure();
    }
    return mlir::success();
  }

private:
  static bool isSameOp(Operation* a, Operation* b) {
    return a && b && a->getName() == b->getName() && a->getNumOperands() == b->getNumOperands();
  }

  static mlir::LogicalResult refuseChange(Operation* op) {
    return mlir::emitError(op->getLoc())
           << "the pass 'precision' does more than round around " << op->getName().getStringRef();
  }

  static bool onlyRounds(Operation* op) {
    return mlir::isa_and_nonnull<BoundaryOp, CastOp>(op) && isFloat(op->getOperand(0)) &&
           isFloat(op->getResult(0));
  }

  /// Goes back over casts and boundaries, and notes what it passes.
  mlir::LogicalResult advance(Path& path) {
    // An optimizer's rule rounds to formats of its own.
    llvm::SmallDenseSet<Type> held;
    for (;; path.before = path.before.getDefiningOp()->getOperand(0)) {
      held.insert(elementOf(path.before));
      if (isHalf(elementOf(path.before)))
        path.row = "held in 16 bits";
      else if (table_ && path.row.empty() && isFloat(path.before))
        path.row = table_->rowOf(path.before);
      if (!onlyRounds(path.before.getDefiningOp()))
        break;
    }
    for (;; path.after = path.after.getDefiningOp()->getOperand(0)) {
      if (const Type element = elementOf(path.after); isHalf(element)) {
        path.rounds = true;
        if (element != half_ && !held.contains(element) && !isStored(path.after))
          return mlir::emitError(path.after.getLoc())
                 << "the pass 'precision' rounds to " << element << " in a model of " << half_;
      }
      if (!onlyRounds(path.after.getDefiningOp()))
        return mlir::success();
    }
  }

  /// Whether the value has 16 bits because the state that it comes from has no more.
  static bool isStored(Value value) {
    while (isHalf(elementOf(value)) && mlir::isa_and_nonnull<View, GatherOp>(value.getDefiningOp()))
      value = value.getDefiningOp()->getOperand(0);
    return isHalf(elementOf(value)) && value.getDefiningOp<ReadOp>();
  }

  mlir::LogicalResult checkRead(mlir::OpOperand& oldUse, mlir::OpOperand& use) {
    const bool isFactorHere = table_ && isFactor(oldUse);
    // A product that is handed a rounded value in fp32 would give the same numbers, but slowly.
    if (isFactorHere && elementOf(use.get()) != half_)
      return mlir::emitError(use.getOwner()->getLoc())
             << "the pass 'precision' leaves operand " << use.getOperandNumber() << " of "
             << describe(use.getOwner()) << " in fp32, but the operands of a product round";
    SmallVector<Path> paths = {{oldUse.get(), use.get(), isFactorHere ? "an operand" : ""}};
    if (table_ && table_->writesCache(oldUse.getOwner()) && elementOf(use.get()) == half_)
      paths.front().row = "held in a cache";
    llvm::DenseSet<std::tuple<Value, Value, int, int>> seen;
    while (!paths.empty()) {
      Path path = paths.pop_back_val();
      if (mlir::failed(advance(path)))
        return mlir::failure();
      if (!seen.insert({path.before, path.after, path.row.empty(), path.rounds}).second)
        continue;
      Operation* old = path.before.getDefiningOp();
      Operation* op = path.after.getDefiningOp();
      if ((old || op) && !isSameOp(old, op))
        return refuseChange(oldUse.getOwner());
      if (movesData(old)) {
        for (auto [oldPiece, piece] : llvm::zip(old->getOperands(), op->getOperands()))
          paths.push_back(isFloat(piece) ? Path{oldPiece, piece, path.row, path.rounds}
                                         : Path{oldPiece, piece});
        continue;
      }
      if (old)
        pending_.emplace_back(old, op);
      const bool isFree =
          isStored(path.after) || (table_ && table_->picksFromParameter(oldUse.getOwner()));
      if (!isFree && path.rounds == path.row.empty())
        return refuse(path, use.getOwner());
    }
    return mlir::success();
  }

  static std::string describe(Operation* op) {
    return fmt::format("{}{}", op->getName().getStringRef().str(),
                       isBackward(op) ? ", in the backward pass," : "");
  }

  static mlir::LogicalResult refuse(const Path& path, Operation* reader) {
    Operation* producer = path.before.getDefiningOp();
    // Constants, reads and the ends of an entry point belong to no one line.
    const bool producerHasLine = producer && !mlir::isa<ConstantOp, ReadOp>(producer);
    const std::string what =
        fmt::format("what {} reads from {}", describe(reader),
                    producer ? producer->getName().getStringRef().str() : std::string("an input"));
    mlir::InFlightDiagnostic error =
        mlir::emitError((producerHasLine ? producer : reader)->getLoc());
    if (path.rounds)
      return error << "the pass 'precision' rounds " << what << ", which should stay fp32";
    return error << "the pass 'precision' does not round " << what << ", which is "
                 << llvm::StringRef(path.row);
  }

  std::optional<Table> table_;
  Type half_;
  SmallVector<std::pair<Operation*, Operation*>> pending_;
  llvm::DenseSet<Operation*> checked_;
};

} // namespace

mlir::LogicalResult findWrongRounding(mlir::ModuleOp before, mlir::ModuleOp after) {
  const Symbols symbols(before);
  const Symbols rounded(after);
  const Type half = kOptions.of(before).getPrecision();
  for (Function entry : before.getOps<Function>()) {
    const bool keepsMasters = phaseOf(entry) == Phase::initialize || phaseOf(entry) == Phase::apply;
    std::optional<Table> table;
    if (isHalf(half) && !keepsMasters)
      table.emplace(symbols);
    if (mlir::failed(Walk(std::move(table), half).run(entry, rounded.entry(entry.getSymName()))))
      return mlir::failure();
  }
  return mlir::success();
}

} // namespace ingot::passes
