// A table that is both the embedding and the head gets one gradient from the loss, as the backward
// pass starts, and scatters the other onto it as it ends. Where the plan marks that scatter, the
// first is computed only then, from logits that are computed again, and so takes no memory in
// between. Where a product's bits do not depend on its shape, it is made in pieces of classes.
// Without the mark, the first still moves there if its operands are smaller than it is.
//
//   %dw = ingot.matmul %dLogits^T, %x           ...
//   ...                                    =>   %dw = ingot.concat (matmul dLogits[0:n]^T, %x), ...
//   ingot.scatter_add %dw, ... {late_base}      ingot.scatter_add %dw, ...

#include "ir/analysis/indexing.h"
#include "ir/transforms/ordering.h"
#include "passes/memory/ladder.h"
#include "passes/plan/cost_model.h"

#include <llvm/ADT/SetVector.h>

namespace ingot::passes {
namespace {

constexpr int64_t kPieces = 8;
/// Pieces end where matmul tiles do.
constexpr int64_t kRowMultiple = 64;
/// Bounds the depth to which the pass recurses.
constexpr size_t kMostOps = 16384;

/// A value, and the axis of it that runs along the table's rows.
using Along = std::pair<Value, int64_t>;

/// If the op of a value can make part of that axis from the same part of its operands: which axis
/// of each it is, or -1 for an operand that it needs whole.
std::optional<SmallVector<int64_t>> operandAxes(Along along) {
  Operation* op = along.first.getDefiningOp();
  if (!op || !(op->hasTrait<Pointwise>() || mlir::isa<MatmulOp, TransposeOp, BroadcastOp>(op)))
    return std::nullopt;
  const DimensionRule rule = mlir::cast<Primitive>(op).dimensionRule();
  const int name = rule.results.front()[along.second];
  return llvm::map_to_vector(rule.operands, [&](const DimensionRule::Axes& axes) -> int64_t {
    const auto* found = llvm::find(axes, name);
    return name == DimensionRule::kAlone || found == axes.end() ? -1 : found - axes.begin();
  });
}

/// The loss's gradient, with any padding of its classes.
Value productsOf(ScatterAddOp scatter) {
  auto unpadded = scatter.getBase().getDefiningOp<SliceOp>();
  return unpadded ? unpadded.getX() : scatter.getBase();
}

void setProducts(ScatterAddOp scatter, Value products) {
  if (auto unpadded = scatter.getBase().getDefiningOp<SliceOp>()) {
    unpadded->moveBefore(scatter);
    unpadded.getXMutable().assign(products);
  } else {
    scatter.getBaseMutable().assign(products);
  }
}

bool addsToGradient(ScatterAddOp scatter) {
  return scatter->hasAttr(kBackward) && scatter.getBase().hasOneUse();
}

/// Copies the ops that make a range of the table's rows.
class Piece {
public:
  Piece(Builder& b, int64_t start, int64_t size) : b_(b), start_(start), size_(size) {}

  Value of(Along along) {
    if (const Value known = made_.lookup(along))
      return known;
    const auto [value, axis] = along;
    const auto axes = operandAxes(along);
    if (!axes)
      return made_[along] = b_.slice(value, axis, start_, size_);
    SmallVector<Value> operands(value.getDefiningOp()->getOperands());
    for (auto [operand, own] : llvm::zip(operands, *axes))
      operand = own < 0 ? operand : of({operand, own});
    Dims shape(shapeOf(value));
    shape[axis] = size_;
    Operation* copy = b_.clone(*value.getDefiningOp());
    copy->setOperands(operands);
    copy->getResult(0).setType(typeOf(value).clone(shape));
    copy->removeDiscardableAttr(kRerun);
    kBackward.set(copy);
    return made_[along] = copy->getResult(0);
  }

private:
  Builder& b_;
  int64_t start_;
  int64_t size_;
  llvm::DenseMap<Along, Value> made_;
};

void defer(ScatterAddOp scatter, int64_t count) {
  Builder b = Builder::before(scatter);
  const Value products = productsOf(scatter);
  const int64_t rows = shapeOf(products)[0];
  const int64_t size = llvm::alignTo(llvm::divideCeil(rows, count), kRowMultiple);
  SmallVector<Value> pieces;
  for (int64_t start = 0; start < rows; start += size)
    pieces.push_back(Piece(b, start, std::min(size, rows - start)).of({products, 0}));
  setProducts(scatter, pieces.size() == 1 ? pieces.front() : b.concat(pieces, 0));
}

/// With fewer tokens than the embedding is wide, the logits' gradient takes less memory than the
/// table's.
void moveIfSmaller(ScatterAddOp scatter) {
  auto product = productsOf(scatter).getDefiningOp<MatmulOp>();
  if (!product || !product->hasOneUse())
    return;
  int64_t held = 0;
  for (const Value operand : product->getOperands())
    held += bytesOf(stripViews(operand));
  if (held >= bytesOf(product))
    return;
  product->moveBefore(scatter);
  setProducts(scatter, product);
}

std::optional<Rung> rungFor(ScatterAddOp scatter) {
  auto module = scatter->getParentOfType<mlir::ModuleOp>();
  Work work;
  llvm::SetVector<Along> reached;
  llvm::DenseSet<Value> held;
  reached.insert({productsOf(scatter), 0});
  for (size_t i = 0; i < reached.size() && i < kMostOps; ++i) {
    const Along along = reached[i];
    const auto axes = operandAxes(along);
    if (!axes) {
      held.insert(stripViews(along.first));
      continue;
    }
    Operation* op = along.first.getDefiningOp();
    // The products that give the gradient only move. The others are new, and so is their traffic.
    if (const bool isProduct = mlir::isa<MatmulOp>(op); !isProduct || along.second != 0) {
      work.add(op);
      work.memoryBytes += isProduct ? 4 * static_cast<double>(bytesOf(along.first)) : 0;
    }
    for (auto [operand, own] : llvm::zip(op->getOperands(), *axes))
      own < 0 ? held.insert(stripViews(operand)).second : reached.insert({operand, own});
  }
  int64_t freed = bytesOf(scatter.getBase());
  for (const Value value : held)
    freed -= mlir::isa_and_nonnull<ReadOp, ConstantOp>(value.getDefiningOp()) ? 0 : bytesOf(value);
  if (work.flops + work.halfFlops == 0 || freed <= 0 || reached.size() > kMostOps)
    return std::nullopt;

  // A library picks its algorithm by a product's shape; our own kernels add their terms in order.
  const auto pieces =
      mlir::Builder(module).getI64IntegerAttr(Target::of(module).matmulSumsInOrder ? kPieces : 1);
  return Rung{.seconds = work.seconds(Target::of(module).rates),
              .bytes = freed,
              .action = "Computes the logits again for the gradient of the tied table in",
              .subject = layerPattern(scatter),
              .apply = [=](const Draft& draft) { draft.mark(scatter, kLateBase, pieces); }};
}

} // namespace

Ladder tiedGradientLadder(Function entry) {
  Ladder ladder;
  for (ScatterAddOp scatter : entry.getOps<ScatterAddOp>())
    if (addsToGradient(scatter))
      if (std::optional<Rung> rung = rungFor(scatter))
        ladder.rungs.push_back(std::move(*rung));
  return ladder;
}

void deferTiedGradient(mlir::ModuleOp module) {
  for (ScatterAddOp scatter : collect<ScatterAddOp>(module)) {
    if (const mlir::Attribute pieces = scatter->removeDiscardableAttr(kLateBase)) {
      defer(scatter, mlir::cast<mlir::IntegerAttr>(pieces).getInt());
      eraseDeadOps(*scatter->getBlock());
    } else if (addsToGradient(scatter)) {
      moveIfSmaller(scatter);
    }
  }
}

} // namespace ingot::passes
