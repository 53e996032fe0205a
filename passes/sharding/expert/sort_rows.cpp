// Sorts the rows of every grouped product by group, so that each group's rows lie together.
//
// Needs the attribute `ingot.routed` on the ops of an expert, and removes it. Afterwards every
// grouped product is `sorted`. Rows are sorted once before an expert and put back once after it,
// in the forward and in the backward pass, each time by a gather. The sort is stable, so the terms
// of a weight's gradient keep their order, and no bit depends on it.
//
//   %y = ingot.grouped_matmul %x, %w, %groups   =>   %order = ingot.argsort %groups
//                                                    %in = ingot.gather %x, %order
//                                                    %out = ingot.grouped_matmul %in, %w, %ends
//                                                    %y = ingot.gather %out, %places

#include "ir/along.h"
#include "ir/transforms/ordering.h"
#include "passes/passes.h"
#include "passes/sharding/expert/routed_rows.h"

namespace ingot::passes {
namespace {

class SortedRows final : public sharding::RoutedRows {
public:
  explicit SortedRows(const Grouped& first)
      : RoutedRows(first.groups, first.count), product_(first) {}

private:
  Route plan(Builder& b) override {
    // The rows of no group go last.
    const Value isNegative = b.compare(Comparison::lt, groups(), 0.0);
    const Value keys =
        b.select(isNegative, b.like(groups(), static_cast<double>(count())), groups());
    const Value order = b.apply<ArgsortOp>(keys.getType(), keys, false);
    const Value places =
        scatterAlong(b, Combiner::replace, b.like(keys, 0), order, b.iota({rows()}, 0), 0);
    const Value isUpTo = b.compare(Comparison::ge, b.iota({count(), rows()}, 0), keys);
    Grouped product = product_;
    product.groups =
        b.reshape(b.reduce(Reducer::sum, b.cast(isUpTo, b.getI32Type()), {1}), {count()});
    product.isSorted = true;
    return {order, places, gatherAlong(b, groups(), order, 0), product};
  }

  void visitSum(Operation* op) override { op->getResult(0).replaceAllUsesWith(sumOfMoved(op)); }

  Grouped product_;
};

std::optional<Grouped> firstUnsorted(Function entry) {
  for (Operation& op : entry.front())
    if (std::optional<Grouped> product = Grouped::of(&op); product && !product->isSorted)
      return product;
  return std::nullopt;
}

} // namespace

void sortRows(mlir::ModuleOp module) {
  for (Function entry : module.getOps<Function>()) {
    while (const std::optional<Grouped> product = firstUnsorted(entry)) {
      SortedRows(*product).rewrite(entry.front());
      eraseDeadOps(entry.front());
    }
    for (Operation& op : entry.front())
      op.removeDiscardableAttr(kRouted);
  }
}

} // namespace ingot::passes
