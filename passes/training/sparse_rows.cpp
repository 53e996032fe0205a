// Makes a step touch only the rows that it looks up, in each table that ir/analysis/row_sparsity.h
// finds. Needs the guarded update, and changes no bit. A table stays dense on several ranks, under
// offload and without fusion.
//
// The gradient keeps the table's shape, and is zero outside the rows in a list. Each micro-batch
// adds to its own rows and appends those that are new. The norm and the update visit the list, and
// the next step's count entry zeroes those rows again. A count past the list's end means all rows:
// so it is after a load, and when a step has more lookups than the table has rows.
//
//   ingot.accumulate @g, (ingot.scatter_add 0, %ids, %d)   =>   ingot.write @g, (ingot.put_rows
//   ...) ingot.write @w, %new                    =>   ingot.write @w, (ingot.update_rows @w, @list,
//   %new)

#include "ir/analysis/row_sparsity.h"
#include "ir/transforms/ordering.h"
#include "passes/passes.h"
#include "passes/plan/plan.h"

#include <fmt/format.h>

namespace ingot::passes {
namespace {

class SparseTable {
public:
  SparseTable(Symbols& symbols, StateOp gradient)
      : symbols_(symbols), gradient_(gradient),
        rows_(mlir::cast<mlir::ShapedType>(gradient.getType()).getDimSize(0)) {
    const Type i32 = mlir::IntegerType::get(gradient.getContext(), 32);
    list_ = declare("list", {rows_}, i32, 0);
    count_ = declare("count", {}, i32, static_cast<double>(rows_ + 1));
    lookups_ = declare("lookups", {rows_, 1}, i32, -1);
    zeroed_ = {{gradient, 1}, {lookups_, 1}};
  }

  void rewrite(AccumulateOp sum) {
    Builder b = Builder::before(sum);
    const SmallVector<ScatterAddOp> scatters = lookupsBehind(sum.getValue());
    const Term ids = b.concat(
        llvm::map_to_vector(scatters, [](ScatterAddOp op) -> Value { return op.getIndices(); }), 0);
    const int64_t size = countOf(ids);
    const auto rowsOf = [&](Value table) {
      return b.apply<GatherOp>(typeOf(table).clone({size, shapeOf(table)[1]}), table, ids);
    };

    // The last lookup of a row stands for all of them, and takes their sum.
    const Value earlier = b.reshape(rowsOf(b.read(lookups_)), {size});
    const Value lookups =
        b.apply<PutRowsOp>(lookups_.getType(), b.read(lookups_), ids, b.iota({size, 1}, 0));
    b.write(lookups_, lookups);
    const Value last = b.reshape(rowsOf(lookups), {size});
    Value sums = b.constant({size, shapeOf(sum.getValue())[1]}, b.getF32Type(), 0);
    int64_t start = 0;
    for (ScatterAddOp scatter : scatters) {
      const int64_t own = countOf(scatter.getIndices());
      sums = b.apply<ScatterAddOp>(sums.getType(), sums, b.slice(last, 0, start, own),
                                   scatter.getUpdates());
      start += own;
    }
    const Value old = b.read(gradient_);
    b.write(gradient_, b.apply<PutRowsOp>(old.getType(), old, ids, rowsOf(old) + sums));

    const Value isLast = b.compare(Comparison::eq, last, b.iota({size}, 0));
    const Value isNew = b.apply<AndOp>(isLast, b.compare(Comparison::lt, earlier, 0.0));
    const Value added = b.select(isNew, ids, b.like(ids, -1));
    const Term count = b.read(count_);
    b.write(list_, b.apply<UpdateSliceOp>(list_.getType(), b.read(list_), count, added));
    const Value longer = count + static_cast<double>(size);
    b.write(count_, b.apply<MinOp>(longer, b.like(count, count_.fillValue())));
    sum.erase();
  }

  void rewriteUpdate(Function apply) {
    const IdleRows idle(apply, symbols_, gradient_);
    const auto hasRows = [&](Value x) {
      return idle.isZero(x) && rankOf(x) == 2 && shapeOf(x)[0] == rows_ && elementOf(x).isF32();
    };
    llvm::MapVector<WriteOp, IdleRows::Decays> writes;
    SmallVector<Operation*> rowSums;
    for (Operation& op : apply.front()) {
      auto write = mlir::dyn_cast<WriteOp>(op);
      auto reduce = mlir::dyn_cast<ReduceOp>(op);
      auto blocks = mlir::dyn_cast<BlockSumsOp>(op);
      if (const auto decays = write ? idle.leavesAlone(write) : std::nullopt)
        writes[write] = *decays;
      else if (((reduce && reduce.getReducer() == Reducer::sum) || blocks) &&
               hasRows(op.getOperand(0)) && countOf(op.getResult(0)) == rows_ &&
               (!blocks || std::cmp_equal(blocks.getBlock(), shapeOf(blocks.getX())[1])) &&
               shapeOf(op.getResult(0))[0] == rows_)
        rowSums.push_back(&op);
    }
    for (Operation* op : rowSums)
      keepSums(op, op->getOperand(0), 1);
    for (auto [write, decays] : writes) {
      Builder b = Builder::before(write);
      Value count = b.read(count_);
      for (const StateOp decay : decays)
        count = b.select(b.compare(Comparison::eq, b.read(decay), 0.0), count,
                         b.like(count, count_.fillValue()));
      write.getValueMutable().assign(
          update(b, symbols_.state(write.getState()), write.getValue(), 1, count));
    }
  }

  void startStep(Function count) {
    Builder b(gradient_.getLoc(), count.front().getTerminator());
    for (auto [state, group] : zeroed_) {
      const Value fill = b.like(b.read(state), state.fillValue());
      b.write(state, update(b, state, fill, group, b.read(count_)));
    }
    b.write(count_, b.constant({}, b.getI32Type(), 0));
  }

private:
  StateOp declare(llvm::StringRef name, ArrayRef<int64_t> shape, Type element, double fill) {
    return symbols_.declare(fmt::format("{}/${}", gradient_.getSymName().str(), name.str()),
                            Role::cache, mlir::RankedTensorType::get(shape, element), fill);
  }

  Value update(Builder& b, StateOp state, Value values, int64_t group, Value count) {
    return b.apply<UpdateRowsOp>(state.getType(), b.read(state), b.read(list_), count, values,
                                 group);
  }

  /// Keeps in a state the result of `op`, which is the sum of each row of `terms`. Such a row
  /// stands for `group` rows of the table. The norm goes on to sum blocks of those sums.
  void keepSums(Operation* op, Value terms, int64_t group) {
    Builder b = Builder::before(op);
    Value result = op->getResult(0);
    auto next = result.hasOneUse() ? mlir::dyn_cast<BlockSumsOp>(*result.user_begin()) : nullptr;
    const auto block = static_cast<int64_t>(next ? next.getBlock() : 1);
    const int64_t padded = llvm::alignTo(countOf(result), block);
    const StateOp state =
        declare(fmt::format("sums{}", zeroed_.size()), {padded, 1}, b.getF32Type(), 0);
    zeroed_.emplace_back(state, group);
    const Value sums = update(b, state, terms, group, b.read(count_));
    b.write(state, sums);
    result.replaceAllUsesWith(b.reshape(b.slice(sums, 0, 0, countOf(result)), shapeOf(result)));
    if (next)
      keepSums(next, b.reshape(sums, {padded / block, block}), group * block);
  }

  Symbols& symbols_;
  StateOp gradient_;
  int64_t rows_;
  /// The step's lookups so far, with -1 for a row that is listed twice; and how many there are.
  StateOp list_, count_;
  /// For each row: its last lookup in the latest micro-batch that had one, or -1.
  StateOp lookups_;
  /// The states that a step leaves at their fill but for the listed rows, each with its group.
  SmallVector<std::pair<StateOp, int64_t>> zeroed_;
};

/// Empty if nothing stands in the way.
llvm::StringRef whyDense(mlir::ModuleOp module) {
  const OffloadAttr offload = kOffload.of(module);
  if (meshOf(module).ranks() > 1)
    return "on several ranks";
  if (Target::of(module).hasOwnMemory &&
      (offload.getOptimizer() || offload.getGradients() || offload.getParameters()))
    return "under offload";
  return kOptions.of(module).getFusion() ? "" : "without fusion";
}

void makeSparse(Function apply, Symbols& symbols, StateOp gradient) {
  SparseTable table(symbols, gradient);
  table.rewriteUpdate(apply);
  const llvm::StringRef step = stepOf(apply);
  for (Function entry : entriesOf(apply->getParentOfType<mlir::ModuleOp>(), Phase::accumulate)) {
    if (stepOf(entry) != step)
      continue;
    for (AccumulateOp sum : llvm::make_early_inc_range(entry.getOps<AccumulateOp>()))
      if (sum.getState() == gradient.getSymName())
        table.rewrite(sum);
    eraseDeadOps(entry.front());
    const Function count = symbols.entry(entryName(Phase::count, step, givenNameOf(entry)));
    table.startStep(count ? count : symbols.addEntry(Phase::count, step, {}, givenNameOf(entry)));
  }
  eraseDeadOps(apply.front());
}

} // namespace

void sparseRows(mlir::ModuleOp module) {
  Symbols symbols(module);
  const llvm::StringRef obstacle = whyDense(module);
  for (Function apply : entriesOf(module, Phase::apply)) {
    for (StateOp gradient : rowSparseGradients(apply, symbols)) {
      const std::string table = kParameter.of(gradient).getValue().str();
      if (obstacle.empty())
        makeSparse(apply, symbols, gradient);
      addDecision(
          module,
          obstacle.empty()
              ? fmt::format("Updates only the rows of {} that a step looks up.", table)
              : fmt::format("Updates all rows of {}, as it must {}.", table, obstacle.str()));
    }
  }
}

} // namespace ingot::passes
