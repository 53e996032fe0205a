// A weight that is both the embedding and the head gets one gradient from the loss, as the backward
// pass starts, and has the embedding's gradient scattered onto that as the pass ends. Where the
// plan gives the scatter `late_base`, the head's gradient is computed only then, from logits that
// are computed again, and so takes no memory in between. Where a product's bits do not depend on
// its shape, it is made in pieces of classes. Without the attribute, the head's product still moves
// to the scatter if its operands are smaller than its result.
//
//   %dw = ingot.matmul %dLogits^T, %x           ...
//   ...                                    =>   %dw = ingot.concat (matmul dLogits[0:n]^T, %x), ...
//   ingot.scatter_add %dw, ... {late_base}      ingot.scatter_add %dw, ...

#include "ir/analysis/indexing.h"
#include "ir/transforms/ordering.h"
#include "passes/memory/ladder.h"
#include "passes/plan/cost_model.h"
#include "passes/sharding/rewriter.h"

namespace ingot::passes {
namespace {

constexpr int64_t kPieces = 8;
/// Pieces end where matmul tiles do.
constexpr int64_t kRowMultiple = 64;
/// Bounds the depth to which the pass recurses.
constexpr size_t kMostOps = 16384;

/// A piece of `rows` of the table. To the rewriter it is the only part of a split over no ranks.
SplitAttr pieceOf(ScatterAddOp scatter, int64_t rows) {
  return SplitAttr::get(scatter.getContext(), MeshAxes::none, 0, rows);
}

/// The ops that are computed again piece by piece. Any other value is kept, and sliced.
std::optional<sharding::Scheme> pieceScheme(Value value, SplitAttr piece) {
  Operation* op = value.getDefiningOp();
  if (!op || !(op->hasTrait<Pointwise>() || mlir::isa<MatmulOp, TransposeOp, BroadcastOp>(op)))
    return std::nullopt;
  return sharding::schemeGiving(op->getResult(0), piece);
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

void defer(ScatterAddOp scatter, int64_t count, Symbols& symbols) {
  Builder b = Builder::before(scatter);
  const Value products = productsOf(scatter);
  const int64_t rows = shapeOf(products)[0];
  const int64_t size = llvm::alignTo(llvm::divideCeil(rows, count), kRowMultiple);
  SmallVector<Value> pieces;
  for (int64_t start = 0; start < rows; start += size) {
    sharding::Rewriter rewriter(symbols, pieceScheme);
    rewriter.take = [&](Builder& at, Value whole, SplitAttr piece) -> Value {
      return at.slice(whole, piece.getAxis(), start, piece.getSegments().front());
    };
    const SplitAttr piece = pieceOf(scatter, std::min(size, rows - start));
    pieces.push_back(rewriter.reshard(products, piece, &b));
  }
  setProducts(scatter, b.concat(pieces, 0));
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
  llvm::SetVector<std::pair<Value, SplitAttr>> reached;
  llvm::DenseSet<Value> held;
  reached.insert({productsOf(scatter), pieceOf(scatter, 1)});
  for (size_t i = 0; i < reached.size() && i < kMostOps; ++i) {
    const auto [value, piece] = reached[i];
    const auto scheme = pieceScheme(value, piece);
    if (!scheme) {
      held.insert(stripViews(value));
      continue;
    }
    Operation* op = value.getDefiningOp();
    // The products that give the gradient only move. The others are new, and so is their traffic.
    if (const bool isProduct = mlir::isa<MatmulOp>(op); !isProduct || piece.getAxis() != 0) {
      work.add(op);
      work.memoryBytes += isProduct ? 4 * static_cast<double>(bytesOf(value)) : 0;
    }
    for (auto [operand, own] : llvm::zip(op->getOperands(), scheme->operands))
      own ? reached.insert({operand, own}) : held.insert(stripViews(operand)).second;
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
  Symbols symbols(module);
  for (ScatterAddOp scatter : collect<ScatterAddOp>(module)) {
    if (const mlir::Attribute pieces = scatter->removeDiscardableAttr(kLateBase)) {
      defer(scatter, mlir::cast<mlir::IntegerAttr>(pieces).getInt(), symbols);
      eraseDeadOps(*scatter->getBlock());
    } else if (addsToGradient(scatter)) {
      moveIfSmaller(scatter);
    }
  }
}

} // namespace ingot::passes
