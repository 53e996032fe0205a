// The dimension rule decides: cutting one of an op's named axes cuts it in every tensor that has
// it. The rest of this file is for axes that a rule sets apart or names too freely.

#include "passes/sharding/tensor/schemes.h"

#include <numeric>

namespace ingot::passes::tensor {
namespace {

/// A rank finds its own rows of a table with a few ops for each segment.
constexpr size_t kMostTableSegments = 8;

/// The names that attention's rule gives to the heads of the queries and to those of the keys.
constexpr int kQueryHeads = 'h';
constexpr int kKeyHeads = 'g';

int64_t totalOf(ArrayRef<int64_t> segments) {
  return std::accumulate(segments.begin(), segments.end(), int64_t{0});
}

/// Cuts the axis `name` wherever it occurs.
void cutAxis(Scheme& scheme, const DimensionRule& rule, int name, const Placement& cut) {
  auto apply = [&](auto& placements, const auto& terms) {
    for (auto [placement, axes] : llvm::zip(placements, terms))
      if (const auto* found = llvm::find(axes, name); found != axes.end())
        placement = cut.along(found - axes.begin());
  };
  apply(scheme.operands, rule.operands);
  apply(scheme.results, rule.results);
}

/// Each rank takes whole groups of heads.
std::optional<Scheme> attentionScheme(Operation* op, const DimensionRule& rule, int name,
                                      const Placement& cut, int64_t ranks) {
  const int64_t heads = shapeOf(op->getOperand(0))[2];
  const int64_t groups = shapeOf(op->getOperand(1))[2];
  if ((name != kQueryHeads && name != kKeyHeads) || cut.segments.size() > 1 || groups % ranks != 0)
    return std::nullopt;
  Scheme scheme = Scheme::whole(op);
  cutAxis(scheme, rule, kQueryHeads, {.segments = {heads}});
  cutAxis(scheme, rule, kKeyHeads, {.segments = {groups}});
  return scheme;
}

/// Whether the ranks' terms of a result can be combined where the op sums along the cut.
bool combinesTerms(Operation* op, const Placement& cut) {
  // Rows of activations are fewer bytes to gather than what is picked from them is to add up.
  if (auto gather = mlir::dyn_cast<GatherOp>(op))
    return isFloat(gather) && !cut.sequence && cut.segments.size() <= kMostTableSegments;
  return mlir::isa<MatmulOp, ReduceOp>(op);
}

/// Positions past 32 bits cannot be spelled out.
bool canNumberElements(Operation* op) {
  return !mlir::isa<RandomOp>(op) || countOf(op->getResult(0)) <= INT32_MAX;
}

std::optional<Scheme> schemeByRule(Operation* op, const DimensionRule& rule, int name,
                                   const Placement& cut, int64_t ranks) {
  if (name == DimensionRule::kAlone || !canNumberElements(op))
    return std::nullopt;
  if (mlir::isa<AttentionOp, AttentionGradOp>(op))
    return attentionScheme(op, rule, name, cut, ranks);
  Scheme scheme = Scheme::whole(op);
  cutAxis(scheme, rule, name, cut);
  scheme.partial = llvm::any_of(scheme.results, std::mem_fn(&Placement::isWhole));
  if (scheme.partial && !combinesTerms(op, cut))
    return std::nullopt;
  if (mlir::isa<ScatterAddOp>(op) && scheme.results.front().axis == 0 &&
      cut.segments.size() > kMostTableSegments)
    return std::nullopt;
  return scheme;
}

/// A slice along the cut takes whole segments, as the queries of a fused projection.
std::optional<Scheme> sliceScheme(SliceOp slice, const Placement& cut) {
  const auto first = static_cast<int64_t>(slice.getStart());
  const int64_t size = shapeOf(slice)[cut.axis];
  Placement taken{.axis = cut.axis, .sequence = cut.sequence};
  int64_t start = 0;
  for (int64_t length : cut.segments) {
    if (start >= first && start + length <= first + size)
      taken.segments.push_back(length);
    start += length;
  }
  if (totalOf(taken.segments) != size)
    return std::nullopt;
  return Scheme{{cut}, {taken}};
}

/// A concat along the cut has its pieces' segments. Pieces of one length are cut alike.
Scheme concatScheme(ConcatOp concat, const Placement& cut) {
  Scheme scheme{.results = {{.axis = cut.axis, .sequence = cut.sequence}}};
  for (Value piece : concat.getPieces()) {
    Placement& own = scheme.operands.emplace_back(cut);
    if (const int64_t length = shapeOf(piece)[cut.axis]; length != totalOf(cut.segments))
      own.segments = {length};
    llvm::append_range(scheme.results.front().segments, own.segments);
  }
  return scheme;
}

} // namespace

Scheme Scheme::whole(Operation* op) {
  Scheme scheme;
  scheme.operands.resize(op->getNumOperands());
  scheme.results.resize(op->getNumResults());
  return scheme;
}

std::optional<Scheme> schemeTaking(mlir::OpOperand& use, const Placement& placement,
                                   int64_t ranks) {
  Operation* op = use.getOwner();
  auto primitive = mlir::dyn_cast<Primitive>(op);
  if (!primitive)
    return std::nullopt;
  if (auto reshape = mlir::dyn_cast<ReshapeOp>(op)) {
    const auto result = reshaped(placement, shapeOf(use.get()), shapeOf(reshape), ranks);
    return result ? std::optional(Scheme{{placement}, {*result}}) : std::nullopt;
  }
  const auto axis = static_cast<uint64_t>(placement.axis);
  if (auto slice = mlir::dyn_cast<SliceOp>(op); slice && slice.getAxis() == axis)
    return sliceScheme(slice, placement);
  if (auto concat = mlir::dyn_cast<ConcatOp>(op); concat && concat.getAxis() == axis)
    return concatScheme(concat, placement);
  const DimensionRule rule = primitive.dimensionRule();
  return schemeByRule(op, rule, rule.operands[use.getOperandNumber()][axis], placement, ranks);
}

std::optional<Scheme> schemeGiving(mlir::OpResult result, const Placement& placement,
                                   int64_t ranks) {
  auto op = mlir::dyn_cast<Primitive>(result.getOwner());
  if (!op || (mlir::isa<ConstantOp>(*op) && !splatOf(result)))
    return std::nullopt;
  if (placement.isWhole())
    return Scheme::whole(op);
  if (auto reshape = mlir::dyn_cast<ReshapeOp>(*op)) {
    const auto operand = reshaped(placement, shapeOf(result), shapeOf(reshape.getX()), ranks);
    return operand ? std::optional(Scheme{{*operand}, {placement}}) : std::nullopt;
  }
  const DimensionRule rule = op.dimensionRule();
  const int name = rule.results[result.getResultNumber()][placement.axis];
  if (mlir::isa<BroadcastOp>(*op) && name == DimensionRule::kAlone)
    return Scheme{{Placement()}, {placement}};
  return schemeByRule(op, rule, name, placement, ranks);
}

} // namespace ingot::passes::tensor
