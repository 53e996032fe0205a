#include "ir/analysis/indexing.h"

namespace ingot::ir {
namespace {

class IndexingAnalysis {
public:
  explicit IndexingAnalysis(llvm::function_ref<bool(Value)> isLeaf) : isLeaf_(isLeaf) {}

  Indexing run(const Access& root) {
    expand(root, root.value, 1);
    return std::move(result_);
  }

private:
  void expand(const Access& access, Value reshaped, int depth) {
    result_.depth = std::max(result_.depth, depth);
    auto operands = operandAccesses(access);
    if (!operands) {
      result_.obstacle = reshaped;
      return;
    }
    if (auto reshape = access.value.getDefiningOp<ReshapeOp>())
      reshaped = reshape.getX();
    for (const Access& operand : *operands) {
      if (result_.obstacle || !firstVisit(operand))
        continue;
      if (isLeaf_(operand.value))
        result_.leaves.push_back(operand);
      else
        expand(operand, reshaped, depth + 1);
    }
  }

  bool firstVisit(const Access& access) {
    auto& layouts = seen_[access.value];
    const std::pair key(access.at, access.foreign);
    if (llvm::is_contained(layouts, key))
      return false;
    layouts.push_back(key);
    return true;
  }

  llvm::function_ref<bool(Value)> isLeaf_;
  llvm::DenseMap<Value, SmallVector<std::pair<Layout, bool>, 1>> seen_;
  Indexing result_;
};

/// The sizes of the axes that were merged into one axis of `value`.
Dims factorsOf(Value value, int64_t axis) {
  Operation* op = value.getDefiningOp();
  if (auto transpose = mlir::dyn_cast_or_null<TransposeOp>(op))
    return factorsOf(transpose.getX(), transpose.getOrder()[axis]);
  if (mlir::isa_and_nonnull<CastOp>(op))
    return factorsOf(op->getOperand(0), axis);
  Dims factors;
  int64_t rest = shapeOf(value)[axis];
  if (auto reshape = mlir::dyn_cast_or_null<ReshapeOp>(op)) {
    const int64_t inside = product(shapeOf(value).drop_front(axis + 1));
    for (const int64_t stride : Layout::dense(shapeOf(reshape.getX())).strides) {
      const int64_t inner = stride / inside;
      if (stride % inside == 0 && inner > 1 && inner < rest && rest % inner == 0)
        factors.push_back(std::exchange(rest, inner) / inner);
    }
  }
  factors.push_back(rest);
  return factors;
}

/// Whether a value reduces the last axis but one of a tensor like `space`.
bool reducesColumns(Value value, ArrayRef<int64_t> space) {
  if (auto fusion = value.getDefiningOp<FusionOp>())
    value = fusion.yielded()[mlir::cast<mlir::OpResult>(value).getResultNumber()];
  auto reduce = value.getDefiningOp<ReduceOp>();
  return reduce && reduce.getAxes() == ArrayRef<int64_t>(rankOf(reduce) - 2) && space.size() >= 2 &&
         shapeOf(reduce.getX()).take_back(2) == space.take_back(2) &&
         countOf(reduce.getX()) == product(space);
}

} // namespace

LeftAxes LeftAxes::of(MatmulOp op) {
  const ArrayRef<int64_t> shape = shapeOf(op.getLhs());
  if (op.getLhs() == op.getRhs())
    return {{shape.end()[-2]}, {shape.back()}};
  const int64_t last = std::ssize(shape) - 1;
  return {factorsOf(op.getLhs(), last - 1), factorsOf(op.getLhs(), last)};
}

Layout LeftAxes::layout(MatmulOp op) const {
  Dims sizes(shapeOf(op).drop_back(2));
  sizes.append(rows);
  sizes.append(depth);
  return Layout::dense(sizes);
}

std::optional<SmallVector<Access, 3>> operandAccesses(const Access& access) {
  Operation* op = access.value.getDefiningOp();
  SmallVector<Access, 3> accesses;
  if (auto view = mlir::dyn_cast<View>(op)) {
    std::optional<Layout> at = access.at.through(view.layout());
    if (!at)
      return std::nullopt;
    accesses.push_back({op->getOperand(0), *at, access.foreign});
    return accesses;
  }
  auto primitive = mlir::dyn_cast<Primitive>(op);
  for (mlir::OpOperand& use : op->getOpOperands()) {
    const Value operand = use.get();
    const unsigned position = use.getOperandNumber();
    if (primitive && primitive.readsElementwise(position))
      accesses.push_back({operand, access.at, access.foreign});
    else if (mlir::isa<ReduceOp>(op))
      accesses.push_back({operand, Layout::dense(access.at.sizes), access.foreign});
    else if (auto matmul = mlir::dyn_cast<MatmulOp>(op); matmul && position == 0)
      accesses.push_back({operand, LeftAxes::of(matmul).layout(matmul), true});
    else
      accesses.push_back({operand, Layout::dense(shapeOf(operand)), true});
  }
  return accesses;
}

Indexing indexingOf(const Access& root, llvm::function_ref<bool(Value)> isLeaf) {
  return IndexingAnalysis(isLeaf).run(root);
}

std::optional<Layout> placeIn(Value value, ArrayRef<int64_t> space, std::optional<int64_t> axis) {
  if (countOf(value) == product(space))
    return Layout::dense(space);
  if (axis == std::ssize(space) - 1 && reducesColumns(value, space))
    return Layout::reduced(space, *axis - 1);
  if (axis && countOf(value) * space[*axis] == product(space))
    return Layout::reduced(space, *axis);
  return std::nullopt;
}

Storage storageOf(Value value) {
  auto concat = value.hasOneUse() ? mlir::dyn_cast<ConcatOp>(*value.user_begin()) : nullptr;
  if (!concat)
    return {value, Layout::dense(shapeOf(value))};
  const Storage whole = storageOf(concat);
  return {whole.buffer, Layout(shapeOf(value), whole.layout.strides)};
}

bool mayOverwrite(mlir::OpResult result, Value operand) {
  auto fusion = mlir::dyn_cast<FusionOp>(result.getOwner());
  if (!fusion || fusion.getKind() == FusionKind::attention || storageOf(result).buffer != result ||
      countOf(result) != countOf(operand) || bytesOf(result) != bytesOf(operand))
    return false;
  // A kernel loads all that a point needs before it stores anything for that point, so it is enough
  // that no other point reads the element.
  auto place = [&](Value value) { return *placeIn(value, fusion.getSpace(), fusion.getAxis()); };
  const Layout written = place(result);
  for (Value output : fusion.yielded()) {
    const Indexing reads = indexingOf({output, place(output)}, llvm::IsaPred<mlir::BlockArgument>);
    for (const Access& read : reads.leaves) {
      const unsigned index = mlir::cast<mlir::BlockArgument>(read.value).getArgNumber();
      if (fusion.getOperand(index) == operand && (read.foreign || read.at != written))
        return false;
    }
  }
  return true;
}

Value stripViews(Value value) {
  while (auto view = value.getDefiningOp<View>())
    value = view->getOperand(0);
  return value;
}

} // namespace ingot::ir
