// Replaces the cross-entropy ops by primitives. A fused loss becomes, for each chunk of rows, a
// matmul for the logits, one row kernel, and two matmuls for the gradients. The memory plan then
// holds one chunk of logits at a time, and neither back end needs a kernel of its own for it. An
// awkward number of classes, such as 50257, may be padded with zero weights to keep rows aligned.
//
// With 16-bit operands, the logits round only on the way to a gradient. A loss alone keeps them in
// fp32: GPT-2's lie near -100, where bf16 has steps of 0.5, and rounding them raises its loss by
// 0.01.
//
//   %loss = ingot.linear_cross_entropy %x, %w   =>   %loss = ingot.concat loss(%x[0:n] %w^T), ...

#include "ir/ops/cross_entropy.h"
#include "ir/transforms/ordering.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// Chunks are unrolled. Past this many they get larger instead, so that compile time stays bounded.
constexpr int64_t kMostChunks = 256;
/// Chunks end where matmul tiles do.
constexpr int64_t kRowMultiple = 64;
/// Rows of 16-bit logits start on 16 bytes if this divides their length.
constexpr int64_t kAlignedClasses = 8;

struct Chunk {
  Value rowsOf(Builder& b, Value value) const { return b.slice(value, 0, start, size); }

  int64_t start;
  int64_t size;
};

/// The ranks that will share out the classes of a head with this weight.
int64_t ranksSharing(Value weight) {
  while (mlir::isa_and_nonnull<CastOp, TransposeOp>(weight.getDefiningOp()))
    weight = weight.getDefiningOp()->getOperand(0);
  auto read = weight.getDefiningOp<ReadOp>();
  if (!read)
    return 1;
  auto module = read->getParentOfType<mlir::ModuleOp>();
  return module.lookupSymbol(read.getState())->hasAttr(kSplitHint) ? meshOf(read).getTensor() : 1;
}

/// The linear layer of a fused loss, with its classes padded as the device prefers.
class Head {
public:
  template <class Op>
  Head(Builder& b, Op op, Type logits)
      : b_(b), target_(Target::of(op->template getParentOfType<mlir::ModuleOp>())), x_(op.getX()),
        labels_(op.getLabels()), ignored_(op.getIgnored()), logits_(logits),
        classes_(shapeOf(op.getWeight())[0]) {
    const int64_t ranks = ranksSharing(op.getWeight());
    if (const int64_t own = llvm::divideCeilSigned(classes_, ranks); own % kAlignedClasses != 0)
      padding_ = ranks * (llvm::alignTo(own, target_.classMultiple) - own);
    weight_ = padded(op.getWeight());
    bias_ = padded(op.getBias());
  }

  Value weight() const { return weight_; }
  /// The gradient without the rows of the padding classes.
  Value unpadded(Value gradient) const { return b_.slice(gradient, 0, 0, classes_); }

  SmallVector<Chunk> chunks() const {
    const int64_t rows = shapeOf(x_)[0];
    // Logits of a wider type get fewer rows, so that a chunk takes the same memory.
    const int64_t most = target_.lossChunkElements * bytesOf(elementOf(x_)) / bytesOf(logits_);
    const int64_t count =
        std::min(llvm::divideCeilSigned(rows * (classes_ + padding_), most), kMostChunks);
    const int64_t size = llvm::alignTo(llvm::divideCeil(rows, count), kRowMultiple);
    SmallVector<Chunk> chunks;
    for (int64_t start = 0; start < rows; start += size)
      chunks.push_back({start, std::min(size, rows - start)});
    return chunks;
  }

  CrossEntropy crossEntropyOf(const Chunk& chunk) const {
    const Value x = chunk.rowsOf(b_, x_);
    // A library call takes only a bias of its result's type.
    const bool addsLater = bias_ && elementOf(bias_) != logits_;
    Value logits = b_.matmul(x, b_.transpose(weight_), addsLater ? Value() : bias_, logits_);
    if (addsLater)
      logits = b_(logits) + b_.cast(bias_, logits_);
    const Value labels = chunk.rowsOf(b_, labels_);
    return {b_, b_.cast(logits, b_.getF32Type()), labels, ignored_, padding_};
  }

private:
  Value padded(Value perClass) const {
    if (!perClass || padding_ == 0)
      return perClass;
    Dims shape(shapeOf(perClass));
    shape[0] = padding_;
    return b_.concat({perClass, b_.constant(shape, elementOf(perClass), 0)}, 0);
  }

  Builder& b_;
  const Target& target_;
  Value x_, labels_, weight_, bias_;
  int32_t ignored_;
  Type logits_;
  int64_t classes_;
  int64_t padding_ = 0;
};

SmallVector<Value> expand(Builder& b, CrossEntropyOp op) {
  return {CrossEntropy(b, op.getLogits(), op.getLabels(), op.getIgnored()).loss()};
}

SmallVector<Value> expand(Builder& b, LinearCrossEntropyOp op) {
  SmallVector<Value> losses;
  const Head head(b, op, b.getF32Type());
  for (const Chunk& chunk : head.chunks())
    losses.push_back(head.crossEntropyOf(chunk).loss());
  return {b.concat(losses, 0)};
}

SmallVector<Value> expand(Builder& b, LinearCrossEntropyGradOp op) {
  SmallVector<Value> losses;
  SmallVector<Value> dX;
  Value dWeight;
  Value dBias;
  auto addTo = [&](Value& total, Value part) { total = total ? Value(b(total) + part) : part; };
  const Head head(b, op, elementOf(op.getX()));
  for (const Chunk& chunk : head.chunks()) {
    const CrossEntropy entropy = head.crossEntropyOf(chunk);
    losses.push_back(entropy.loss());
    const Value dLogits =
        b.cast(entropy.dLogits(chunk.rowsOf(b, op.getDLoss())), elementOf(op.getX()));
    dX.push_back(b.matmul(dLogits, head.weight(), {}, elementOf(op.getDX())));
    const Value x = chunk.rowsOf(b, op.getX());
    addTo(dWeight, b.matmul(b.transpose(dLogits), x));
    addTo(dBias, b.reduce(Reducer::sum, b.cast(dLogits, b.getF32Type()), {0}));
  }
  return {b.concat(dX, 0), head.unpadded(dWeight),
          head.unpadded(b.reshape(dBias, {countOf(dBias)})), b.concat(losses, 0)};
}

template <class Op> void expandAll(mlir::ModuleOp module) {
  for (Op op : collect<Op>(module)) {
    Builder b = Builder::before(op);
    op->replaceAllUsesWith(expand(b, op));
  }
}

} // namespace

void expandLoss(mlir::ModuleOp module) {
  expandAll<CrossEntropyOp>(module);
  expandAll<LinearCrossEntropyOp>(module);
  expandAll<LinearCrossEntropyGradOp>(module);
  for (Function entry : module.getOps<Function>())
    eraseDeadOps(entry.front());
}

} // namespace ingot::passes
