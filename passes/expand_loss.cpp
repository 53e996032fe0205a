// Replaces the cross-entropy ops by primitives. A fused loss becomes, for each chunk of rows, a
// matmul for the logits, one row kernel, and two matmuls for the gradients. The memory plan then
// holds one chunk of logits at a time, and neither back end needs a kernel of its own for it.
//
//   %loss = ingot.linear_cross_entropy %x, %w   =>   %loss = ingot.concat loss(%x[0:n] %w^T), ...

#include "ir/ops/cross_entropy.h"
#include "passes/ordering.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// The logits of one chunk, at most. Each chunk reads the weight twice and adds to its gradient, so
/// chunks should be large; the size is fixed because it decides the order of that sum.
constexpr int64_t kChunkElements = int64_t{1} << 25;
/// Chunks are unrolled, so past this many they grow instead, and compile time does not.
constexpr int64_t kMostChunks = 256;
/// Chunks end where matmul tiles do.
constexpr int64_t kRowMultiple = 64;

struct Chunk {
  Value rowsOf(Builder& b, Value value) const { return b.slice(value, 0, start, size); }

  int64_t start;
  int64_t size;
};

SmallVector<Chunk> chunksOf(int64_t rows, int64_t classes) {
  const int64_t count =
      std::min(llvm::divideCeilSigned(rows * classes, kChunkElements), kMostChunks);
  const int64_t size = llvm::alignTo(llvm::divideCeil(rows, count), kRowMultiple);
  SmallVector<Chunk> chunks;
  for (int64_t start = 0; start < rows; start += size)
    chunks.push_back({start, std::min(size, rows - start)});
  return chunks;
}

template <class Op> SmallVector<Chunk> chunksOf(Op op) {
  return chunksOf(shapeOf(op.getX())[0], shapeOf(op.getWeight())[0]);
}

template <class Op> CrossEntropy crossEntropyOf(Builder& b, Op op, const Chunk& chunk) {
  const Value x = chunk.rowsOf(b, op.getX());
  const Value logits = b.matmul(x, b.transpose(op.getWeight()), op.getBias(), elementOf(x));
  const Value labels = chunk.rowsOf(b, op.getLabels());
  return {b, b.cast(logits, b.getF32Type()), labels, op.getIgnored()};
}

SmallVector<Value> expand(Builder& b, CrossEntropyOp op) {
  return {CrossEntropy(b, op.getLogits(), op.getLabels(), op.getIgnored()).loss()};
}

SmallVector<Value> expand(Builder& b, LinearCrossEntropyOp op) {
  SmallVector<Value> losses;
  for (const Chunk& chunk : chunksOf(op))
    losses.push_back(crossEntropyOf(b, op, chunk).loss());
  return {b.concat(losses, 0)};
}

SmallVector<Value> expand(Builder& b, LinearCrossEntropyGradOp op) {
  SmallVector<Value> losses;
  SmallVector<Value> dX;
  Value dWeight;
  Value dBias;
  auto addTo = [&](Value& total, Value part) { total = total ? Value(b(total) + part) : part; };
  for (const Chunk& chunk : chunksOf(op)) {
    const CrossEntropy entropy = crossEntropyOf(b, op, chunk);
    losses.push_back(entropy.loss());
    const Value dLogits =
        b.cast(entropy.dLogits(chunk.rowsOf(b, op.getDLoss())), elementOf(op.getX()));
    dX.push_back(b.matmul(dLogits, op.getWeight(), {}, elementOf(op.getDX())));
    const Value x = chunk.rowsOf(b, op.getX());
    addTo(dWeight, b.matmul(b.transpose(dLogits), x));
    addTo(dBias, b.reduce(Reducer::sum, b.cast(dLogits, b.getF32Type()), {0}));
  }
  return {b.concat(dX, 0), dWeight, b.reshape(dBias, shapeOf(op.getDBias())), b.concat(losses, 0)};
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
