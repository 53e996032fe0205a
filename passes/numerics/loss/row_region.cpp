// The region grows from the heads along the uses, by the ops' dimension rules. It ends at the
// products of the backward pass, and at whatever looks across the rows.

#include "passes/numerics/loss/row_region.h"

#include "ir/analysis/heads.h"
#include "ir/scans.h"

namespace ingot::passes {
namespace {

int64_t rowsAlong(Value value, const RowAxes& axes) {
  return product(llvm::map_to_vector(axes, [&](int64_t axis) { return shapeOf(value)[axis]; }));
}

bool areNeighbours(Value value, const RowAxes& axes) {
  const ArrayRef<int64_t> span = shapeOf(value).slice(axes.front(), axes.back() - axes.front() + 1);
  return product(span) == rowsAlong(value, axes);
}

/// Where the rows of `from` lie once it has the shape of `to`; empty if they mix with other axes.
RowAxes afterReshape(Value from, const RowAxes& axes, Value to) {
  const int64_t outer = product(shapeOf(from).take_front(axes.front()));
  const int64_t rows = rowsAlong(from, axes);
  RowAxes found;
  int64_t before = 1;
  for (auto [axis, size] : llvm::enumerate(shapeOf(to))) {
    if (size > 1 && before >= outer && before < outer * rows)
      found.push_back(static_cast<int64_t>(axis));
    before *= size;
  }
  const bool fits = !found.empty() && product(shapeOf(to).take_front(found.front())) == outer &&
                    rowsAlong(to, found) == rows;
  return fits ? found : RowAxes();
}

/// The axes of `value` that have the rows' names. Nothing if it has only some, or has them apart.
std::optional<RowAxes> axesNamed(Value value, ArrayRef<int> own, ArrayRef<int> names) {
  RowAxes axes;
  for (const int name : names)
    if (const auto* found = llvm::find(own, name); found != own.end())
      axes.push_back(found - own.begin());
  if (axes.empty())
    return axes;
  if (axes.size() < names.size() || !llvm::is_sorted(axes))
    return std::nullopt;
  return areNeighbours(value, axes) ? std::optional(axes) : std::nullopt;
}

/// The form in which the rows lie along `axes` of an operand, or else of the result.
std::optional<RowForm> formOf(Operation* op, std::optional<unsigned> operand, const RowAxes& axes) {
  auto primitive = mlir::dyn_cast<Primitive>(op);
  // An iota and a random op depend on an element's position in the whole.
  if (!primitive || op->getNumResults() != 1 || mlir::isa<ConstantOp, IotaOp, RandomOp>(op))
    return std::nullopt;
  const Value result = op->getResult(0);
  if (mlir::isa<BroadcastOp>(op))
    return areNeighbours(result, axes) ? std::optional(RowForm{{axes}, axes}) : std::nullopt;
  if (auto reshape = mlir::dyn_cast<ReshapeOp>(op)) {
    const RowAxes other = operand ? afterReshape(reshape.getX(), axes, result)
                                  : afterReshape(result, axes, reshape.getX());
    if (other.empty())
      return std::nullopt;
    return operand ? RowForm{{axes}, other} : RowForm{{other}, axes};
  }

  const DimensionRule rule = primitive.dimensionRule();
  const ArrayRef<int> given = operand ? rule.operands[*operand] : rule.results.front();
  const auto names = llvm::map_to_vector(axes, [&](int64_t axis) { return given[axis]; });
  const std::optional<RowAxes> ofResult = axesNamed(result, rule.results.front(), names);
  auto matmul = mlir::dyn_cast<MatmulOp>(op);
  const bool combines = mlir::isa<ReduceOp>(op) || (matmul && matmul.getExtras().empty());
  if (llvm::is_contained(names, DimensionRule::kAlone) || !ofResult ||
      (ofResult->empty() && !combines))
    return std::nullopt;
  RowForm form = {.result = *ofResult};
  for (auto [value, own] : llvm::zip(op->getOperands(), rule.operands)) {
    const std::optional<RowAxes> found = axesNamed(value, own, names);
    if (!found)
      return std::nullopt;
    form.operands.push_back(*found);
  }
  return form;
}

class RegionFinder {
public:
  explicit RegionFinder(ArrayRef<MatmulOp> heads)
      : block_(*heads.front()->getBlock()), scans_(block_) {
    region_.heads.assign(heads);
  }

  std::optional<RowRegion> run() {
    for (Operation& op : block_) {
      const std::optional<RowForm> form = formInRegion(&op);
      int sweep = 0;
      for (mlir::OpOperand& use : op.getOpOperands()) {
        const RowRegion::Member* source = region_.memberGiving(use.get());
        const bool takesRows = source && form && !source->form.result.empty() &&
                               form->operands[use.getOperandNumber()] == source->form.result;
        if (source && !takesRows && region_.isWide(use.get()))
          return std::nullopt;
        sweep = std::max(sweep, takesRows ? source->sweep : wholeFrom_.lookup(use.get()));
      }
      for (const Value result : op.getResults())
        wholeFrom_[result] = form ? sweep + 1 : sweep;
      if (form) {
        region_.members[&op] = {*form, sweep};
        region_.sweeps = std::max(region_.sweeps, sweep + 1);
      }
    }
    return std::move(region_);
  }

private:
  /// Nothing for an op that stays outside.
  std::optional<RowForm> formInRegion(Operation* op) const {
    if (llvm::is_contained(region_.heads, op))
      return formGiving(op, {0});
    if (scans_.loopOf(op) != scans_.loopOf(region_.heads.front().operator->()))
      return std::nullopt;
    const bool takesLogits = llvm::any_of(
        op->getOperands(), [&](Value x) { return region_.memberGiving(x) && region_.isWide(x); });
    for (mlir::OpOperand& use : op->getOpOperands()) {
      const RowRegion::Member* source = region_.memberGiving(use.get());
      if (!source || source->form.result.empty() ||
          (isContraction(use.get().getDefiningOp()) && !region_.isWide(use.get())))
        continue;
      std::optional<RowForm> form = formOf(op, use.getOperandNumber(), source->form.result);
      if (form && (takesLogits || (!form->result.empty() && !isContraction(op))))
        return form;
    }
    return std::nullopt;
  }

  mlir::Block& block_;
  Scans scans_;
  RowRegion region_;
  /// The first sweep before which all of a value can be there.
  llvm::DenseMap<Value, int> wholeFrom_;
};

} // namespace

std::optional<RowForm> formGiving(Operation* op, const RowAxes& axes) {
  return formOf(op, std::nullopt, axes);
}

std::optional<RowRegion> RowRegion::around(ArrayRef<MatmulOp> heads) {
  return RegionFinder(heads).run();
}

const RowRegion::Member* RowRegion::memberGiving(Value value) const {
  const auto* found = members.find(value.getDefiningOp());
  return found == members.end() ? nullptr : &found->second;
}

bool RowRegion::isWide(Value value) const {
  Operation* op = value.getDefiningOp();
  const Member* member = memberGiving(value);
  if (member && (member->form.result.empty() || isContraction(op)))
    return llvm::is_contained(heads, op);
  // A number for each row is never too much, however few the classes are.
  return llvm::any_of(heads, [&](MatmulOp head) {
    return 2 * countOf(value) > countOf(head) && countOf(value) > shapeOf(head)[0];
  });
}

} // namespace ingot::passes
