// Makes every entry point return the first bad index, if any, of each tensor of indices or labels.
// The runtime turns a bad index into an error before the update can run. The check consists of
// ordinary ops, so it covers indices that the graph computes and needs no code in the back ends.
// Where the host does not wait for the checks, or sees only those of its own rank, a step also gets
// the report `fault`, which skips its update. A function with a bad index leaves the user's state
// as it was.
//
//   ingot.gather %table, %ids   =>   also: return min(select(bad, iota, INT32_MAX)), ids[that]

#include "ir/along.h"
#include "ir/grouped.h"
#include "ir/transforms/step_sums.h"
#include "passes/passes.h"

#include <llvm/ADT/TypeSwitch.h>

namespace ingot::passes {
namespace {

struct Check {
  Value indices;
  int64_t limit = 0;
  std::optional<int32_t> ignored;

  bool operator==(const Check&) const = default;
};

std::optional<Check> checkOf(Operation* op) {
  return llvm::TypeSwitch<Operation*, std::optional<Check>>(op)
      .Case(
          [](GatherOp gather) { return Check{gather.getIndices(), shapeOf(gather.getTable())[0]}; })
      .Case([](ScatterAddOp scatter) {
        return Check{scatter.getIndices(), shapeOf(scatter.getBase())[0]};
      })
      .Case<GatherAlongOp, ArgmaxAlongOp, ScatterAlongOp>([](auto along) -> std::optional<Check> {
        // An index that serves many lines is checked once.
        Value indices = along.getIndices();
        while (mlir::isa_and_nonnull<BroadcastOp, ReshapeOp>(indices.getDefiningOp()))
          indices = indices.getDefiningOp()->getOperand(0);
        if (!along.getChecked())
          return std::nullopt;
        return Check{indices, shapeOf(along->getOperand(0))[along.getAxis()]};
      })
      .Case([](GroupedMatmulOp product) -> std::optional<Check> {
        const int64_t count = shapeOf(product.getRhs())[0];
        if (product.getSorted() || distinctChoicesIn(product.getGroups(), count))
          return std::nullopt;
        return Check{product.getGroups(), count};
      })
      .Case([](CrossEntropyOp loss) {
        return Check{loss.getLabels(), shapeOf(loss.getLogits())[1], loss.getIgnored()};
      })
      .Case<LinearCrossEntropyOp, LinearCrossEntropyGradOp>([](auto loss) {
        return Check{loss.getLabels(), shapeOf(loss.getWeight())[0], loss.getIgnored()};
      })
      .Default(std::nullopt);
}

CheckAttr describeCheck(Builder& b, Operation* op, const Check& check) {
  if (const mlir::StringAttr message = kRequirement.of(op))
    return b.getAttr<CheckAttr>(message, shapeOf(check.indices), 0, b.getLoc());
  // Positions are reported in the shape that the user knows.
  Value original = check.indices;
  while (auto reshape = original.getDefiningOp<ReshapeOp>())
    original = reshape.getX();
  auto input = mlir::dyn_cast<mlir::BlockArgument>(original);
  return b.getAttr<CheckAttr>(input ? inputName(input) : "", shapeOf(original), check.limit,
                              b.getLoc());
}

/// The indices of all of a loop's steps.
Value acrossSteps(Builder& b, Value indices, const Loop& loop) {
  while (auto reshape = indices.getDefiningOp<ReshapeOp>())
    indices = reshape.getX();
  auto row = indices.getDefiningOp<UnstackOp>();
  return row ? Value(row.getRows()) : stack(b, EndScanOp(loop.end), indices);
}

/// Returns the position of the first bad index, or INT32_MAX.
Value addCheck(Function entry, Operation* op, Check check, const Scans& scans) {
  Builder b(op->getLoc(), op);
  if (const Loop* loop = scans.loopOf(check.indices)) {
    b.setInsertionPoint(entry.front().getTerminator());
    check.indices = acrossSteps(b, check.indices, *loop);
  }
  const Value indices = b.reshape(check.indices, {countOf(check.indices)});
  const auto greatest = static_cast<double>(std::min<int64_t>(check.limit - 1, INT32_MAX));
  const Value negative = b.compare(Comparison::lt, indices, 0.0);
  Value bad = b.apply<OrOp>(negative, b.compare(Comparison::gt, indices, greatest));
  if (check.ignored)
    bad = b.apply<AndOp>(bad, b.compare(Comparison::ne, indices, *check.ignored));

  const Value positions = b.iota(shapeOf(indices), 0);
  const Value first =
      b.reduceAll(Reducer::min, b.select(bad, positions, b.like(positions, INT32_MAX)));
  const Value value =
      b.reduceAll(Reducer::sum, b.onlyWhere(b.compare(Comparison::eq, positions, first), indices));
  addOutput(entry, first, describeCheck(b, op, check));
  addOutput(entry, value, "");
  return first;
}

/// Counts the checks that have failed in this step.
void reportFault(Symbols& symbols, Function entry, ArrayRef<Value> positions) {
  Builder b(entry.getLoc(), entry.front().getTerminator());
  Value count = b.constant({}, b.getI32Type(), 0);
  for (Value position : positions)
    count = b.cast(b.compare(Comparison::ne, position, INT32_MAX), b.getI32Type()) + count;
  const StateId fault = StateId::of(stepOf(entry), Purpose::fault);
  accumulateInto(b, symbols, symbols.declare(fault, count.getType()), count);
}

void guardWrites(const Symbols& symbols, Function entry, ArrayRef<Value> positions) {
  Operation* const end = entry.front().getTerminator();
  for (WriteOp write : llvm::to_vector(entry.getOps<WriteOp>())) {
    StateOp state = symbols.state(write.getState());
    if (state.getRole() != Role::user)
      continue;
    write->moveBefore(end);
    Builder b = Builder::before(write);
    Value first = positions.front();
    for (const Value position : positions.drop_front())
      first = b.apply<MinOp>(first, position);
    const Value isSound = b.compare(Comparison::eq, first, INT32_MAX);
    // An update in place must stay one, so its slice is moved out of range instead.
    auto update = write.getValue().getDefiningOp<UpdateSliceOp>();
    if (auto old = update ? update.getBase().getDefiningOp<ReadOp>() : nullptr;
        old && old.getState() == write.getState()) {
      const Value starts = update.getStarts();
      write.getValueMutable().assign(b.apply<UpdateSliceOp>(
          update.getType(), old, b.select(isSound, starts, b.like(starts, INT32_MAX)),
          update.getValues()));
    } else {
      write.getValueMutable().assign(b.select(isSound, write.getValue(), b.read(state)));
    }
  }
}

} // namespace

Value readFault(Builder& b, Symbols& symbols, llvm::StringRef step) {
  const StateOp fault = symbols.state(StateId::of(step, Purpose::fault));
  return fault ? b.compare(Comparison::ne, b.read(fault), 0.0) : Value();
}

void checkIndices(mlir::ModuleOp module) {
  llvm::DenseMap<Operation*, SmallVector<Value>> positions;
  for (Function entry : module.getOps<Function>()) {
    const Scans scans(entry.front());
    SmallVector<Check> done;
    for (Operation& op : entry.front()) {
      const std::optional<Check> check = checkOf(&op);
      if (!check || llvm::is_contained(done, *check))
        continue;
      positions[entry].push_back(addCheck(entry, &op, *check, scans));
      done.push_back(*check);
    }
  }
  Symbols symbols(module);
  for (Function entry : entriesOf(module, Phase::function))
    if (positions.contains(entry))
      guardWrites(symbols, entry, positions[entry]);
  if (Target::of(module).hostSeesChecks && meshOf(module).ranks() == 1)
    return;
  // A shape without checks must clear the report that another shape of its step has set.
  const SmallVector<Function> entries = entriesOf(module, Phase::accumulate);
  for (Function entry : entries)
    if (llvm::any_of(entries, [&](Function other) {
          return stepOf(other) == stepOf(entry) && positions.contains(other);
        }))
      reportFault(symbols, entry, positions.lookup(entry));
}

} // namespace ingot::passes
