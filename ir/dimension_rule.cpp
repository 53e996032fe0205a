#include "ir/dimension_rule.h"

#include "ir/ops.h"

#include <llvm/ADT/StringExtras.h>

namespace ingot::ir {
namespace {

DimensionRule::Axes parseTerm(llvm::StringRef term, int batch) {
  constexpr int kFirstBatchAxis = 128; // Past every letter.
  DimensionRule::Axes axes;
  for (char letter : term) {
    if (letter == '*')
      llvm::append_range(axes, llvm::seq(kFirstBatchAxis, kFirstBatchAxis + batch));
    else
      axes.push_back(letter == '.' ? DimensionRule::kAlone : letter);
  }
  return axes;
}

} // namespace

DimensionRule DimensionRule::parse(llvm::StringRef einsum, int batch) {
  auto [operands, results] = einsum.split("->");
  DimensionRule rule;
  for (llvm::StringRef term : llvm::split(operands, ','))
    rule.operands.push_back(parseTerm(term, batch));
  for (llvm::StringRef term : llvm::split(results, ','))
    rule.results.push_back(parseTerm(term, batch));
  return rule;
}

DimensionRule DimensionRule::elementwise(Operation* op) {
  const Axes axes(llvm::to_vector(llvm::seq<int>(rankOf(op->getResult(0)))));
  DimensionRule rule;
  rule.operands.assign(op->getNumOperands(), axes);
  rule.results.assign(op->getNumResults(), axes);
  return rule;
}

DimensionRule DimensionRule::except(int64_t axis) const {
  DimensionRule rule = *this;
  for (Axes& axes : llvm::concat<Axes>(rule.operands, rule.results))
    axes[axis] = kAlone;
  return rule;
}

mlir::LogicalResult verifyDimensions(Operation* op) {
  const DimensionRule rule = mlir::cast<Primitive>(op).dimensionRule();
  SmallVector<std::pair<Value, ArrayRef<int>>> terms;
  for (auto [operand, axes] : llvm::zip(op->getOperands(), rule.operands))
    terms.emplace_back(operand, axes);
  for (auto [result, axes] : llvm::zip(op->getResults(), rule.results))
    terms.emplace_back(result, axes);

  llvm::SmallDenseMap<int, std::pair<Value, int64_t>> first;
  for (auto [value, axes] : terms) {
    if (rankOf(value) != std::ssize(axes))
      return op->emitOpError() << "needs rank " << axes.size() << " where it has "
                               << describe(shapeOf(value));
    for (auto [axis, size] : llvm::zip(axes, shapeOf(value))) {
      if (axis == DimensionRule::kAlone)
        continue;
      auto [other, expected] = first.try_emplace(axis, value, size).first->second;
      if (size != expected)
        return op->emitOpError() << "cannot match size " << expected << " of "
                                 << describe(shapeOf(other)) << " with size " << size << " of "
                                 << describe(shapeOf(value));
    }
  }
  return mlir::success();
}

} // namespace ingot::ir
