#include "ir/sharding.h"

#include <bit>

namespace ingot::ir {
namespace {

Operation* moduleOf(Operation* op) {
  return mlir::isa<mlir::ModuleOp>(op) ? op : op->getParentOfType<mlir::ModuleOp>();
}

MeshAxes meshAxis(size_t number) { return static_cast<MeshAxes>(1U << number); }

/// Whether each of `axes` has several ranks, and no other axis between them has.
bool areAdjacent(MeshAttr mesh, MeshAxes axes) {
  const auto bits = static_cast<uint32_t>(axes);
  return mesh.present(static_cast<MeshAxes>((2 * std::bit_floor(bits)) - (bits & -bits))) == axes;
}

ArrayRef<int64_t> localShapeOf(StateOp state) {
  return mlir::cast<mlir::ShapedType>(state.getType()).getShape();
}

mlir::LogicalResult verifySplit(StateOp state, SplitAttr split, ArrayRef<int64_t> shape) {
  if (split.getAxis() >= std::ssize(shape))
    return state.emitOpError() << "has no axis to split in " << split;
  int64_t rest = split.isFlat() ? product(shape) : shape[split.getAxis()];
  for (const int64_t length : split.getSegments())
    rest = length > 0 && rest >= length ? rest - length : -1;
  if (rest != 0 || split.getUnit() < 1 || split.getUnit() > INT64_MAX / kMostRanks)
    return state.emitOpError() << "needs a positive unit, and segments that make up the axis of "
                               << describe(shape) << ", in " << split;
  return mlir::success();
}

bool requiresShardings(mlir::ModuleOp module) {
  return hasRun(module, Stage::tensor_parallel) && meshOf(module).ranks() > 1;
}

mlir::LogicalResult verifyState(StateOp state) {
  if (!state->hasAttr(kSharding) && requiresShardings(state.getParentOp()))
    return state.emitOpError("lacks the attribute '" + kSharding + "'");
  const ShardingAttr sharding = shardingOf(state);
  Dims shape(sharding.getShape());
  for (const SplitAttr split : sharding.getSplits()) {
    if (failed(verifyMeshAxes(state, split.getMeshAxes())) ||
        failed(verifySplit(state, split, shape)))
      return mlir::failure();
    shape = split.localShape(shape, meshOf(state));
  }
  if (ArrayRef(shape) != localShapeOf(state))
    return state.emitOpError() << "has the shape " << describe(localShapeOf(state))
                               << ", but its sharding gives a rank " << describe(shape);
  const SplitAttr hint = kSplitHint.of(state);
  if (hint && (hint.getMeshAxes() != MeshAxes::tensor || hint.isFlat()))
    return state.emitOpError() << "needs a hint that splits an axis over tensor, not " << hint;
  return mlir::success(succeeded(verifyMeshAxes(state, sharding.getPartial())) &&
                       (!hint || succeeded(verifySplit(state, hint, sharding.getShape()))));
}

template <class Op, class... Own>
Term exchange(Builder& b, Value x, ArrayRef<int64_t> shape, MeshAxes axes, Own... own) {
  axes = meshOf(b).present(axes);
  if (axes == MeshAxes::none)
    return b.reshape(x, shape);
  const Type type = typeOf(x).clone(shape);
  while (auto reshape = x.getDefiningOp<ReshapeOp>())
    x = reshape.getX();
  return b.apply<Op>(type, own..., x, axes);
}

} // namespace

MeshAxes MeshAttr::present(MeshAxes axes) const {
  for (auto [number, size] : llvm::enumerate(sizes()))
    if (size == 1)
      axes &= ~meshAxis(number);
  return axes;
}

RankGroup MeshAttr::group(MeshAxes axes) const {
  const Dims all = sizes();
  RankGroup group;
  for (auto [number, size] : llvm::enumerate(all))
    if (bitEnumContainsAny(axes, meshAxis(number)) && (size > 1 || group.size == 1))
      group = {product(ArrayRef(all).drop_front(number + 1)), group.size * size};
  return group;
}

int64_t MeshAttr::ranks(MeshAxes axes) const { return group(axes).size; }

SplitAttr SplitAttr::along(int64_t axis, ArrayRef<int64_t> segments) const {
  return get(getContext(), getMeshAxes(), axis, segments.empty() ? getSegments() : segments);
}

int64_t SplitAttr::partOf(int64_t length, int64_t ranks) const {
  return llvm::divideCeilSigned(length, getUnit() * ranks) * getUnit();
}

bool SplitAttr::needsPadding(MeshAttr mesh) const {
  const int64_t ranks = mesh.ranks(getMeshAxes());
  return llvm::any_of(getSegments(), [&](int64_t n) { return partOf(n, ranks) * ranks != n; });
}

Dims SplitAttr::localShape(ArrayRef<int64_t> shape, MeshAttr mesh) const {
  const int64_t ranks = mesh.ranks(getMeshAxes());
  int64_t length = 0;
  for (const int64_t segment : getSegments())
    length += partOf(segment, ranks);
  Dims local = isFlat() ? Dims(1) : Dims(shape);
  local[isFlat() ? 0 : getAxis()] = length;
  return local;
}

MeshAttr meshOf(Operation* op) { return kMesh.of(moduleOf(op)); }
ParallelismAttr parallelismOf(Operation* op) { return kParallelism.of(moduleOf(op)); }

ShardingAttr shardingOf(StateOp state) {
  const ShardingAttr own = kSharding.of(state);
  return own ? own : ShardingAttr::get(state.getContext(), localShapeOf(state), {}, MeshAxes::none);
}

void addReplicatedShardings(mlir::ModuleOp module) {
  if (requiresShardings(module))
    for (const StateOp state : module.getOps<StateOp>())
      kSharding.set(state, shardingOf(state));
}

void splitState(StateOp state, SplitAttr split) {
  SmallVector<SplitAttr> splits(shardingOf(state).getSplits());
  splits.push_back(split);
  kSharding.set(state, shardingOf(state).withSplits(splits));
  state.setType(mlir::cast<mlir::RankedTensorType>(state.getType())
                    .clone(split.localShape(localShapeOf(state), meshOf(state))));
}

MeshAxes replicaAxesOf(StateOp state) {
  const MeshAttr mesh = meshOf(state);
  MeshAxes axes = mesh.present(kDataAxes);
  for (const SplitAttr split : shardingOf(state).getSplits())
    if (!split.isFlat())
      axes &= ~split.getMeshAxes();
  const MeshAxes withContext = axes | mesh.present(MeshAxes::context);
  const bool isWeights = state.getRole() == Role::parameter || state->hasAttr(kParameter);
  return isWeights && hasRun(state.getParentOp(), Stage::context_parallel) &&
                 areAdjacent(mesh, withContext)
             ? withContext
             : axes;
}

int64_t zeroStageOf(StateOp parameter) {
  const bool isExempt =
      parameter->hasAttr(kUnsharded) || replicaAxesOf(parameter) == MeshAxes::none;
  return isExempt ? 0 : parallelismOf(parameter).getZero();
}

mlir::LogicalResult verifyShardings(mlir::ModuleOp module) {
  int64_t room = kMostRanks;
  for (const int64_t size : meshOf(module).sizes())
    room = size > 0 ? room / size : 0;
  if (room == 0)
    return module.emitOpError() << "needs from 1 to " << kMostRanks << " ranks in its mesh";
  if (parallelismOf(module).getZero() > kLastZeroStage)
    return module.emitOpError() << "needs a ZeRO stage from 0 to " << kLastZeroStage;
  return mlir::success(llvm::all_of(module.getOps<StateOp>(),
                                    [](StateOp state) { return succeeded(verifyState(state)); }));
}

mlir::LogicalResult verifyMeshAxes(Operation* op, MeshAxes axes) {
  const MeshAttr mesh = meshOf(op);
  if (!areAdjacent(mesh, axes))
    return op->emitOpError() << "names " << stringifyMeshAxes(axes)
                             << ", but needs adjacent axes of more than one rank in " << mesh;
  return mlir::success();
}

Term positionIn(Builder& b, Symbols& symbols, MeshAxes axes) {
  // There is no integer division. Half a rank more keeps the quotient clear of any rounding.
  auto quotient = [&](Term rank, int64_t divisor) {
    const Term real = b.cast(rank, b.getF32Type()) + 0.5;
    return divisor == 1 ? rank : b.cast(real * (1.0 / divisor), b.getI32Type());
  };
  const RankGroup group = meshOf(b).group(axes);
  const Term index = quotient(b.read(symbols.control(kRank)), group.stride);
  return index - quotient(index, group.size) * static_cast<double>(group.size);
}

Term allGather(Builder& b, Value x, MeshAxes axes) {
  Dims shape = {meshOf(b).ranks(axes)};
  llvm::append_range(shape, shapeOf(x));
  return exchange<AllGatherOp>(b, x, shape, axes);
}

Term allToAll(Builder& b, Value x, MeshAxes axes) {
  return exchange<AllToAllOp>(b, x, shapeOf(x), axes);
}

Term reduceScatter(Builder& b, Value x, MeshAxes axes) {
  return exchange<ReduceScatterOp>(b, x, shapeOf(x).drop_front(), axes);
}

Term allReduce(Builder& b, Reducer reducer, Value x, MeshAxes axes) {
  return exchange<AllReduceOp>(b, x, shapeOf(x), axes, reducer);
}

} // namespace ingot::ir
