#include "codegen/cpu/workload.h"

#include <llvm/ADT/SetVector.h>
#include <mlir/Dialect/Math/IR/Math.h>

namespace ingot::codegen::cpu {
namespace {

/// A larger body is not interleaved: it has chains enough, and would take long to compile.
constexpr int64_t kMostWork = 200;

int64_t workOf(mlir::Operation* op) {
  namespace math = mlir::math;
  const bool isInstruction = mlir::isa<math::AbsFOp, math::FloorOp, math::SqrtOp, math::FmaOp>(op);
  return mlir::isa<math::MathDialect>(op->getDialect()) && !isInstruction ? kLongChain : 1;
}

} // namespace

Workload::Workload(const Kernel& kernel) {
  const size_t last = kernel.space.size() - 1;
  for (auto [leaf, value] : llvm::zip(kernel.leaves, kernel.body->getArguments()))
    if (last < leaf.at.strides.size() && leaf.at.strides[last] != 0)
      varying_.insert(value);
  for (mlir::Operation& op : *kernel.body)
    if (llvm::any_of(op.getOperands(), [&](mlir::Value operand) { return varies(operand); }))
      varying_.insert(op.getResult(0));
}

int64_t Workload::of(llvm::ArrayRef<mlir::Value> values) const {
  int64_t work = 0;
  llvm::SmallSetVector<mlir::Value, 32> reached(values.begin(), values.end());
  for (size_t i = 0; i < reached.size(); ++i) {
    mlir::Operation* op = reached[i].getDefiningOp();
    if (op && varies(reached[i]) && !isKept(reached[i])) {
      work += workOf(op);
      reached.insert_range(op->getOperands());
    }
  }
  return work;
}

int64_t Workload::chainOf(mlir::Value value, llvm::DenseMap<mlir::Value, int64_t>& known) const {
  mlir::Operation* op = value.getDefiningOp();
  if (!op || !varies(value) || isKept(value))
    return 0;
  if (const int64_t chain = known.lookup(value))
    return chain;
  int64_t before = 0;
  for (mlir::Value operand : op->getOperands())
    before = std::max(before, chainOf(operand, known));
  return known[value] = before + workOf(op);
}

int64_t Workload::lanesFor(llvm::ArrayRef<mlir::Value> values, const Target& target) const {
  const int64_t work = of(values);
  llvm::DenseMap<mlir::Value, int64_t> known;
  if (work > kMostWork ||
      llvm::none_of(values, [&](mlir::Value value) { return chainOf(value, known) >= kLongChain; }))
    return target.lanes;
  return (work > kMostWork / 4 ? 2 : 4) * int64_t{target.lanes};
}

Values valuesOf(llvm::ArrayRef<Store> stores) {
  return llvm::map_to_vector(stores, [](const Store& store) { return store.value; });
}

Values inputsOf(llvm::ArrayRef<Reduction> reductions) {
  return llvm::map_to_vector(reductions, [](const Reduction& each) { return each.input; });
}

} // namespace ingot::codegen::cpu
