#include "ir/transforms/restriction.h"

namespace ingot::ir {
namespace {

int64_t strideOf(Value value, int64_t axis) { return product(shapeOf(value).drop_front(axis + 1)); }

std::optional<int64_t> positionOf(int name, ArrayRef<int> axes) {
  const int* found = llvm::find(axes, name);
  return name == DimensionRule::kAlone || found == axes.end() ? std::nullopt
                                                              : std::optional(found - axes.begin());
}

} // namespace

std::optional<int64_t> Restriction::axisOf(Value value, int64_t stride) const {
  for (auto [axis, size] : llvm::enumerate(shapeOf(value))) {
    const int64_t own = strideOf(value, axis);
    if (stride % own == 0 && size * own % (stride * length_) == 0)
      return axis;
  }
  return std::nullopt;
}

Dims Restriction::restrictedShape(Value value, int64_t axis) const {
  Dims shape(shapeOf(value));
  shape[axis] = shape[axis] / length_ * countOf(positions_);
  return shape;
}

std::optional<Restriction::Strides> Restriction::followAttention(AttentionOp op, Value value,
                                                                 int64_t stride) const {
  const ArrayRef<int64_t> q = shapeOf(op.getQ());
  if (!attend || !op.getCausal() || value != op.getOut() || op.getPast() || op.getStream() ||
      q[0] != 1 || q[1] != length_ || stride != strideOf(value, 1))
    return std::nullopt;
  // After q, k and v come the bias and the mask, as [B, H, Q, K].
  return llvm::map_to_vector<4>(op->getOpOperands(), [](mlir::OpOperand& use) {
    return strideOf(use.get(), use.getOperandNumber() < 3 ? 1 : 2);
  });
}

std::optional<Restriction::Strides> Restriction::follow(Value value, int64_t stride) const {
  auto op = value.getDefiningOp<Primitive>();
  if (!op || op->getNumRegions() > 0)
    return std::nullopt;
  if (splatOf(value) || (mlir::isa<IotaOp>(op) && countOf(value) == length_))
    return Strides();
  if (mlir::isa<ReshapeOp>(op))
    return axisOf(op->getOperand(0), stride) ? std::optional(Strides{stride}) : std::nullopt;
  if (auto attention = mlir::dyn_cast<AttentionOp>(*op);
      attention && (attention.getCausal() || attention.getWindow() > 0))
    return followAttention(attention, value, stride);

  const DimensionRule rule = op.dimensionRule();
  const int64_t axis = *axisOf(value, stride);
  const int name = rule.results[mlir::cast<mlir::OpResult>(value).getResultNumber()][axis];
  Strides strides;
  for (auto [operand, axes] : llvm::zip(op->getOperands(), rule.operands)) {
    const std::optional<int64_t> own = positionOf(name, axes);
    if (!own && !isAvailable(operand))
      return std::nullopt;
    strides.push_back(own ? stride / strideOf(value, axis) * strideOf(operand, *own) : 0);
  }
  // A random number depends on its position, whatever its operands are.
  const bool isFollowed = !mlir::isa<RandomOp>(op) && llvm::any_of(strides, std::identity());
  return isFollowed || mlir::isa<BroadcastOp>(op) ? std::optional(strides) : std::nullopt;
}

Builder Restriction::builderFor(Value value) const {
  Operation* op = value.getDefiningOp();
  Builder b = op ? Builder::before(op) : Builder(value.getLoc(), end_);
  b.setInsertionPoint(end_);
  return b;
}

Value Restriction::gather(Value value, int64_t stride) const {
  Builder b = builderFor(value);
  const int64_t outer = countOf(value) / (stride * length_);
  const int64_t count = countOf(positions_);
  // With one line there is nothing to transpose, and a lookup in a parameter stays one.
  const auto swapped = [&](Value x, int64_t first, int64_t second) -> Value {
    return outer == 1 ? x : b.transpose(b.reshape(x, {first, second, stride}), {1, 0, 2});
  };
  const Value table = b.reshape(swapped(value, outer, length_), {length_, outer * stride});
  const Value rows =
      b.apply<GatherOp>(typeOf(value).clone({count, outer * stride}), table, positions_);
  return b.reshape(swapped(rows, count, outer), restrictedShape(value, *axisOf(value, stride)));
}

Value Restriction::rebuild(Value value, int64_t stride, const Strides& strides) {
  Builder b = builderFor(value);
  auto op = value.getDefiningOp<Primitive>();
  const int64_t axis = *axisOf(value, stride);
  const Dims shape = restrictedShape(value, axis);
  if (const std::optional<double> splat = splatOf(value))
    return b.constant(shape, elementOf(value), *splat);
  if (mlir::isa<IotaOp>(op))
    return b.reshape(positions_, shape);

  SmallVector<Value> operands;
  for (auto [use, own] : llvm::zip(op->getOpOperands(), strides)) {
    if (own == 0)
      operands.push_back(use.get());
    else
      operands.push_back(stopsAt(use) ? gather(use.get(), own) : known_.at({use.get(), own}));
  }
  if (mlir::isa<ReshapeOp>(op))
    return b.reshape(operands.front(), shape);
  if (mlir::isa<BroadcastOp>(op))
    return b.broadcast(operands.front(), shape);
  if (auto attention = mlir::dyn_cast<AttentionOp>(*op); attention && attention.getCausal())
    return attend(b, attention, operands);

  const DimensionRule rule = op.dimensionRule();
  const unsigned number = mlir::cast<mlir::OpResult>(value).getResultNumber();
  Operation* copy = b.clone(*op);
  copy->setOperands(operands);
  for (auto [result, axes] : llvm::zip(copy->getResults(), rule.results))
    if (const std::optional<int64_t> own = positionOf(rule.results[number][axis], axes))
      result.setType(typeOf(result).clone(restrictedShape(result, *own)));
  return copy->getResult(number);
}

// An explicit stack, because a graph can be deeper than the call stack.
Value Restriction::of(Value value, int64_t stride) {
  struct Visit {
    Value value;
    int64_t stride;
    bool expanded = false;
  };
  SmallVector<Visit> stack = {{value, stride}};
  while (!stack.empty()) {
    const Visit visit = stack.pop_back_val();
    if (known_.contains({visit.value, visit.stride}))
      continue;
    const std::optional<Strides> strides = follow(visit.value, visit.stride);
    if (!strides && !isAvailable(visit.value)) {
      obstacle = visit.value.getDefiningOp();
      return {};
    }
    if (!strides || visit.expanded) {
      bind(visit.value, visit.stride,
           strides ? rebuild(visit.value, visit.stride, *strides)
                   : gather(visit.value, visit.stride));
      continue;
    }
    stack.push_back({visit.value, visit.stride, true});
    for (auto [use, own] : llvm::zip(visit.value.getDefiningOp()->getOpOperands(), *strides))
      if (own != 0 && !stopsAt(use))
        stack.push_back({use.get(), own});
  }
  return known_.at({value, stride});
}

} // namespace ingot::ir
