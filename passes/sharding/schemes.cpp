// An op's dimension rule decides: splitting one of its named axes splits that axis in every tensor
// that has it. The rest of this file is for axes that a rule sets apart or names too freely.

#include "passes/sharding/schemes.h"

#include "ir/convolution.h"
#include "ir/grouped.h"

namespace ingot::passes::sharding {
namespace {

/// A rank finds its own rows of a table with a few ops for each segment.
constexpr size_t kMostTableSegments = 8;
/// Merging the axes outside a split one repeats its segments. These bound the list of segments, and
/// the IR that spells out each run of equal ones.
constexpr int64_t kMostSegments = 1 << 16;
constexpr int64_t kMostRuns = 64;

/// The names that attention's rule gives to the heads of the queries and to those of the keys.
constexpr int kQueryHeads = 'h';
constexpr int kKeyHeads = 'g';

/// And those that a grouped product's rule gives to its rows and its groups.
constexpr int kGroupedRows = 'r';
constexpr int kGroups = 'g';
/// The rows of a cross-entropy, and the updates of a scatter.
constexpr int kRows = 'm';
/// A convolution's samples. Its channels may be in groups.
constexpr int kSamples = 'n';

bool isCrossEntropy(Operation* op) {
  return mlir::isa<CrossEntropyOp, LinearCrossEntropyOp, LinearCrossEntropyGradOp>(op);
}

/// Segments that come `from` times in a row, as segments that come `to` times; none if impossible.
Dims regrouped(ArrayRef<int64_t> segments, int64_t from, int64_t to) {
  const int64_t count = std::ssize(segments);
  if (count * from % to != 0 || count * from / to > kMostSegments)
    return {};
  const int64_t period = count * from / to;
  for (int64_t i = 0; i < count; ++i)
    if (segments[i] != segments[(i + period) % count])
      return {};
  return llvm::map_to_vector<4>(llvm::seq(period), [&](int64_t i) { return segments[i % count]; });
}

/// Segments of positions with `from` elements each, as segments of positions with `to` elements.
Dims rescaled(SplitAttr split, int64_t from, int64_t to, int64_t ranks) {
  Dims segments(split.getSegments());
  for (int64_t& length : segments) {
    const int64_t elements = length * from;
    if (elements % to != 0 ||
        split.partOf(elements / to, ranks) * to != split.partOf(length, ranks) * from)
      return {};
    length = elements / to;
  }
  return segments;
}

/// Splits the axis `name` wherever it occurs.
void splitAxis(Scheme& scheme, const DimensionRule& rule, int name, SplitAttr split) {
  auto apply = [&](auto& splits, const auto& tensors) {
    for (auto [own, axes] : llvm::zip(splits, tensors))
      if (const auto* found = llvm::find(axes, name); found != axes.end())
        own = split.along(found - axes.begin());
  };
  apply(scheme.operands, rule.operands);
  apply(scheme.results, rule.results);
}

/// Only a tensor group follows a split into attention. A context group's policy starts from it.
std::optional<Scheme> attentionScheme(Operation* op, int name, SplitAttr split) {
  const MeshAxes axes = split.getMeshAxes();
  if ((name != kQueryHeads && name != kKeyHeads) || split.getSegments().size() > 1 ||
      axes == MeshAxes::context || shapeOf(op->getOperand(1))[2] % meshOf(op).ranks(axes) != 0)
    return std::nullopt;
  return schemeByHeads(op, axes);
}

/// Whether a context group may split the op's axis `name` as the tokens that it works on. A tensor
/// group gathers those, because it would have to complete sums of a weight's size.
bool splitsTokens(Operation* op, int name, SplitAttr split) {
  if (split.getMeshAxes() != MeshAxes::context)
    return false;
  if (const std::optional<Grouped> product = Grouped::of(op))
    return name == kGroupedRows && !product->isSorted;
  return name == kRows &&
         (mlir::isa<ScatterAddOp>(op) || (isCrossEntropy(op) && !split.needsPadding(meshOf(op))));
}

/// A part of a random tensor needs its elements' positions, which are 32-bit.
bool canNumberElements(Operation* op) {
  return !mlir::isa<RandomOp>(op) || countOf(op->getResult(0)) <= INT32_MAX;
}

std::optional<Scheme> schemeByRule(Operation* op, const DimensionRule& rule, int name,
                                   SplitAttr split) {
  if (name == DimensionRule::kAlone || !canNumberElements(op) ||
      (isConvolution(op) && name != kSamples))
    return std::nullopt;
  if (mlir::isa<AttentionOp, AttentionGradOp>(op))
    return attentionScheme(op, name, split);
  const bool byTokens = splitsTokens(op, name, split);
  const bool isGrouped = mlir::isa<GroupedMatmulOp, GroupedOuterOp>(op);
  if (!byTokens && (isCrossEntropy(op) || (isGrouped && (name == kGroupedRows || name == kGroups))))
    return std::nullopt;
  Scheme scheme = Scheme::replicated(op);
  splitAxis(scheme, rule, name, split);
  if (llvm::is_contained(scheme.results, SplitAttr()))
    scheme.partial = split.getMeshAxes();
  const bool isLookup = mlir::isa<GatherOp>(op) && isFloat(op->getResult(0));
  if (scheme.partial && !byTokens && !isLookup &&
      !mlir::isa<MatmulOp, GroupedMatmulOp, ReduceOp>(op))
    return std::nullopt;
  const SplitAttr table = mlir::isa<GatherOp, ScatterAddOp>(op) ? scheme.operands[0] : nullptr;
  if (table && table.getAxis() == 0 && table.getSegments().size() > kMostTableSegments)
    return std::nullopt;
  return scheme;
}

/// A slice along the split axis takes whole segments, such as the queries of a fused projection.
std::optional<Scheme> sliceScheme(SliceOp slice, SplitAttr split) {
  const auto first = static_cast<int64_t>(slice.getStart());
  const int64_t size = shapeOf(slice)[split.getAxis()];
  Dims taken;
  int64_t start = 0;
  for (int64_t length : split.getSegments()) {
    if (start >= first && start + length <= first + size)
      taken.push_back(length);
    start += length;
  }
  if (llvm::sum_of(taken) != size)
    return std::nullopt;
  return Scheme{{split}, {split.along(split.getAxis(), taken)}};
}

/// A concat along the split axis has its pieces' segments. Pieces of one length are split alike.
Scheme concatScheme(ConcatOp concat, SplitAttr split) {
  const int64_t axis = split.getAxis();
  Scheme scheme;
  Dims segments;
  for (Value piece : concat.getPieces()) {
    const int64_t length = shapeOf(piece)[axis];
    const bool isAlike = length == llvm::sum_of(split.getSegments());
    scheme.operands.push_back(isAlike ? split : split.along(axis, {length}));
    llvm::append_range(segments, scheme.operands.back().getSegments());
  }
  scheme.results = {split.along(axis, segments)};
  return scheme;
}

/// A collective over other mesh axes exchanges parts as it would the whole, if each member's block
/// of elements is split alike. `split` is the operand's or, with `ofResult`, the result's.
std::optional<Scheme> collectiveScheme(Operation* op, SplitAttr split, bool ofResult) {
  const auto axes = op->getAttrOfType<MeshAxesAttr>("mesh_axes").getValue();
  if (op->getNumOperands() != 1 || bitEnumContainsAny(axes, split.getMeshAxes()))
    return std::nullopt;
  const MeshAttr mesh = meshOf(op);
  const ArrayRef<int64_t> operand = shapeOf(op->getOperand(0));
  const ArrayRef<int64_t> result = shapeOf(op->getResult(0));
  // How many leading axes count the members' blocks, in the operand as `sent` and in the result.
  const int64_t scatters = mlir::isa<AllToAllOp, ReduceScatterOp>(op) ? 1 : 0;
  const int64_t gathers = mlir::isa<AllToAllOp, AllGatherOp>(op) ? 1 : 0;
  if (gathers > 0 && (result.empty() || result.front() != mesh.ranks(axes)))
    return std::nullopt;
  Dims sent(scatters, mesh.ranks(axes));
  llvm::append_range(sent, result.drop_front(gathers));

  const SplitAttr given = ofResult ? split : reshaped(split, operand, sent, mesh);
  const int64_t axis = given ? given.getAxis() - (ofResult ? gathers : scatters) : -1;
  if (axis < 0)
    return std::nullopt;
  const SplitAttr taken =
      ofResult ? reshaped(given.along(axis + scatters), sent, operand, mesh) : split;
  return taken ? std::optional(Scheme{{taken}, {given.along(axis + gathers)}}) : std::nullopt;
}

/// A flat split follows no axis, so only ops that keep every element's position can use it.
std::optional<Scheme> flatScheme(Operation* op, SplitAttr split) {
  Scheme scheme = Scheme::replicated(op);
  scheme.results.front() = split;
  const bool repeatsScalar = mlir::isa<BroadcastOp>(op) && countOf(op->getOperand(0)) == 1;
  if (op->hasTrait<Pointwise>() || mlir::isa<ReshapeOp>(op))
    scheme.operands.assign(op->getNumOperands(), split);
  else if (!repeatsScalar && !mlir::isa<ConstantOp, IotaOp, RandomOp>(op))
    return std::nullopt;
  if (auto random = mlir::dyn_cast<RandomOp>(op); random && random.getPositions())
    scheme.operands.back() = split;
  return canNumberElements(op) ? std::optional(scheme) : std::nullopt;
}

} // namespace

Scheme Scheme::replicated(Operation* op) {
  return {SmallVector<SplitAttr, 3>(op->getNumOperands()),
          SmallVector<SplitAttr, 1>(op->getNumResults())};
}

Scheme schemeByHeads(Operation* attention, MeshAxes axes, int64_t runs) {
  const DimensionRule rule = mlir::cast<Primitive>(attention).dimensionRule();
  Scheme scheme = Scheme::replicated(attention);
  for (const auto& [name, operand] : {std::pair(kQueryHeads, 0), std::pair(kKeyHeads, 1)}) {
    const Dims segments(runs, shapeOf(attention->getOperand(operand))[2] / runs);
    splitAxis(scheme, rule, name, SplitAttr::get(attention->getContext(), axes, 0, segments));
  }
  return scheme;
}

SplitAttr reshaped(SplitAttr split, ArrayRef<int64_t> from, ArrayRef<int64_t> to, MeshAttr mesh) {
  for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
    const Dims scaled = rescaled(split, product(from.drop_front(split.getAxis() + 1)),
                                 product(to.drop_front(axis + 1)), mesh.ranks(split.getMeshAxes()));
    const Dims segments =
        regrouped(scaled, product(from.take_front(split.getAxis())), product(to.take_front(axis)));
    if (Dims runs = segments; !runs.empty() && llvm::unique(runs) - runs.begin() <= kMostRuns)
      return split.along(axis, segments);
  }
  return nullptr;
}

std::optional<Scheme> schemeTaking(mlir::OpOperand& use, SplitAttr split) {
  if (mlir::isa<Collective>(use.getOwner()))
    return collectiveScheme(use.getOwner(), split, false);
  auto op = mlir::dyn_cast<Primitive>(use.getOwner());
  if (!op)
    return std::nullopt;
  if (auto reshape = mlir::dyn_cast<ReshapeOp>(*op)) {
    const SplitAttr result = reshaped(split, shapeOf(use.get()), shapeOf(reshape), meshOf(op));
    return result ? std::optional(Scheme{{split}, {result}}) : std::nullopt;
  }
  const auto axis = static_cast<uint64_t>(split.getAxis());
  if (auto slice = mlir::dyn_cast<SliceOp>(*op); slice && slice.getAxis() == axis)
    return sliceScheme(slice, split);
  if (auto concat = mlir::dyn_cast<ConcatOp>(*op); concat && concat.getAxis() == axis)
    return concatScheme(concat, split);
  const DimensionRule rule = op.dimensionRule();
  return schemeByRule(op, rule, rule.operands[use.getOperandNumber()][axis], split);
}

std::optional<Scheme> schemeGiving(mlir::OpResult result, SplitAttr split) {
  if (mlir::isa<Collective>(result.getOwner()) && split && !split.isFlat())
    return collectiveScheme(result.getOwner(), split, true);
  auto op = mlir::dyn_cast<Primitive>(result.getOwner());
  if (!op || (mlir::isa<ConstantOp>(*op) && !splatOf(result)))
    return std::nullopt;
  if (!split)
    return Scheme::replicated(op);
  if (split.isFlat())
    return flatScheme(op, split);
  if (auto reshape = mlir::dyn_cast<ReshapeOp>(*op)) {
    const SplitAttr operand = reshaped(split, shapeOf(result), shapeOf(reshape.getX()), meshOf(op));
    return operand ? std::optional(Scheme{{operand}, {split}}) : std::nullopt;
  }
  const DimensionRule rule = op.dimensionRule();
  const int name = rule.results[result.getResultNumber()][split.getAxis()];
  if (mlir::isa<BroadcastOp>(*op) && name == DimensionRule::kAlone)
    return Scheme{{SplitAttr()}, {split}};
  return schemeByRule(op, rule, name, split);
}

} // namespace ingot::passes::sharding
