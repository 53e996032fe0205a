// Groups ops into kernels: fusion/roots.h chooses the values that are computed only once, and
// fusion/groups.h chooses which of them share a kernel.
//
// Needs primitives only, and reductions of one axis. Afterwards an entry point holds nothing but
// fusions, collectives, transfers, concats, reads, writes and tables of constants. Views are index
// maps inside fusions. Each value that is written, returned or concatenated is a result made for
// that one use.
//
//   %y = ingot.matmul %x, %w          %y, %h = ingot.fusion matmul [8, 64] (%x, %w) {
//   %h = ingot.tanh %y           =>     ...
//                                     }

#include "ir/analysis/library_attention.h"
#include "ir/transforms/copier.h"
#include "ir/transforms/ordering.h"
#include "passes/fusion/concat_writes.h"
#include "passes/fusion/fp8_layout.h"
#include "passes/fusion/groups.h"
#include "passes/passes.h"
#include "passes/plan/overlap.h"

namespace ingot::passes {
namespace {

bool isFusible(Operation& op) {
  auto reduce = mlir::dyn_cast<ReduceOp>(op);
  if (reduce && (reduce.getAxes().size() != 1 || countOf(reduce) == countOf(reduce.getX()))) {
    op.emitOpError("needs split-reductions before fusion");
    return false;
  }
  if (mlir::isa<StopGradientOp, BoundaryOp, StepMeanOp, CustomDerivativeOp, CrossEntropyOp,
                LinearCrossEntropyOp, LinearCrossEntropyGradOp, BlockSumsOp, FusionOp>(op)) {
    op.emitOpError("must be gone before fusion");
    return false;
  }
  return true;
}

/// An asynchronous op sees a row of elements, so it needs no copy of a buffer in another shape.
void skipReshapes(Function entry) {
  for (Operation& op : entry.front())
    if (isAsynchronous(&op))
      while (auto reshape = op.getOperand(0).getDefiningOp<ReshapeOp>())
        op.setOperand(0, reshape.getX());
}

/// Whether a piece of a concat would lie in rows that are longer than its own, and may be
/// misaligned.
bool sharesRows(Value piece) {
  auto concat = piece.hasOneUse() ? mlir::dyn_cast<ConcatOp>(*piece.user_begin()) : nullptr;
  return concat && (shapeOf(concat).back() != shapeOf(piece).back() || sharesRows(concat));
}

/// Gives its own copy of a value to each use that dictates the value's address: a write, a concat,
/// the return. Most such copies fuse into their producers.
void copyPlacedValues(Function entry, const Target& target, const llvm::DenseSet<Value>& inPlace) {
  // These take no epilogue, but they can write into a concat themselves.
  auto standsAlone = [&](Operation* op) {
    return mlir::isa_and_nonnull<ConcatOp, AttentionOp, AttentionGradOp>(op) ||
           (mlir::isa_and_nonnull<MatmulOp>(op) && !target.fusesIntoMatmul);
  };
  auto places = [](Operation* op) {
    return mlir::isa<WriteOp, ConcatOp, mlir::func::ReturnOp>(op) || isAsynchronous(op);
  };
  auto needsNoCopy = [&](Operation* user, Value value) {
    Operation* source = value.getDefiningOp();
    if (goesToLibrary(source) && sharesRows(value))
      return false;
    if (isAsynchronous(user))
      return Roots::isBuffer(value) || standsAlone(source);
    // Kernels can read a gathered weight or an updated tensor in its state.
    if (mlir::isa<WriteOp>(user) && mlir::isa_and_nonnull<AllGatherOp, UpdateSliceOp>(source))
      return llvm::count_if(value.getUsers(), places) == 1;
    return value.hasOneUse() &&
           (mlir::isa<ConcatOp>(user) ? standsAlone(source) : isAsynchronous(source));
  };
  for (Operation& op : entry.front()) {
    if (!places(&op))
      continue;
    for (mlir::OpOperand& use : op.getOpOperands()) {
      if (inPlace.contains(use.get()) || needsNoCopy(&op, use.get()))
        continue;
      Operation* source = use.get().getDefiningOp();
      const bool isComputed = source && !mlir::isa<ConstantOp, ReadOp>(source);
      Builder b = isComputed ? Builder::after(source) : Builder::before(&op);
      use.set(b.apply<CopyOp>(use.get()));
    }
  }
}

FusionOp outline(const Group& group, const Roots& roots) {
  auto body = std::make_unique<mlir::Block>();
  const Value first = group.roots.front();
  mlir::OpBuilder b(first.getContext());
  b.setInsertionPointToEnd(body.get());

  SmallVector<Value> inputs;
  auto isInput = [&](Value value) {
    return roots.isLeaf(value) && !llvm::is_contained(group.roots, value);
  };
  Copier copier(b);
  copier.standIn = [&](Value value) {
    auto copy = value.getDefiningOp<CopyOp>();
    return copy && !isInput(value) && !isInput(copy.getX()) ? copy.getX() : Value();
  };
  copier.leaf = [&](Value value) -> Value {
    if (!isInput(value))
      return {};
    inputs.push_back(value);
    return body->addArgument(value.getType(), value.getLoc());
  };
  const auto outputs =
      llvm::map_to_vector(group.outputs, [&](Value output) { return copier.copy(output); });
  YieldOp::create(b, first.getLoc(), outputs);
  for (Operation& op : *body)
    op.removeDiscardableAttr(kHost);

  b.setInsertionPoint(first.getDefiningOp());
  auto fusion =
      FusionOp::create(b, first.getLoc(), mlir::ValueRange(outputs).getTypes(), group.kind, inputs,
                       group.space, group.axis ? b.getI64IntegerAttr(*group.axis) : nullptr);
  fusion.getRegion().push_back(body.release());
  setPlace(fusion, placeOf(first));
  return fusion;
}

void fuse(Function entry, const Target& target, bool enabled) {
  if (!target.fusesIntoMatmul)
    layOutFp8Operands(entry);
  skipReshapes(entry);
  // A library's product could not add its piece to a gradient.
  const auto inPlace =
      enabled && target.fusesIntoMatmul ? concatsMadeInPlace(entry) : llvm::DenseSet<Value>();
  eraseDeadOps(entry.front());
  copyPlacedValues(entry, target, inPlace);
  const Roots roots(entry, target, enabled);
  const std::vector<Group> groups = groupRoots(entry, roots, target, enabled);

  const auto fusions =
      llvm::map_to_vector(groups, [&](const Group& group) { return outline(group, roots); });
  for (auto [group, fusion] : llvm::zip(groups, fusions))
    for (auto [output, result] : llvm::zip(group.outputs, FusionOp(fusion).getResults()))
      Value(output).replaceAllUsesWith(result);
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(entry.front())))
    if (mlir::isa<Primitive>(op) && !Roots::isBuffer(op.getResult(0)))
      op.erase();
  // A fusion stands where its first root did, and may read what later ones make.
  sortByDependence(entry.front());
}

} // namespace

void fusion(mlir::ModuleOp module) {
  for (Function entry : module.getOps<Function>())
    if (llvm::all_of(entry.front(), isFusible))
      fuse(entry, Target::of(module), kOptions.of(module).getFusion());
}

} // namespace ingot::passes
