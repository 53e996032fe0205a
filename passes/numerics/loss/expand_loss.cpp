// Replaces the cross-entropy ops by primitives, and runs every large head and its loss on one chunk
// of rows after another: a matmul for the logits, one row kernel, and two matmuls for the
// gradients. The memory plan then holds one chunk of logits at a time, and neither back end needs a
// kernel of its own for it.
//
// The loss may be any row-wise function of the logits of one or more heads. If its gradient needs
// a result over all rows, the logits are computed a second time; if any op needs all the logits at
// once, they stay whole.
//
// With 16-bit operands, a fused loss rounds its logits only on the way to a gradient. A loss alone
// keeps them in fp32: GPT-2's lie near -100, where bf16 has steps of 0.5, and rounding them raises
// its loss by 0.01. An awkward number of classes, such as 50257, may be padded with zero weights.
//
// A language model's evaluation also returns its "labels" that count, and the "hits" among them,
// from the same chunks.
//
//   %loss = ingot.linear_cross_entropy %x, %w   =>   %loss = ingot.concat loss(%x[0:n] %w^T), ...

#include "ir/analysis/heads.h"
#include "ir/ops/cross_entropy.h"
#include "ir/sharding.h"
#include "ir/transforms/ordering.h"
#include "passes/numerics/loss/row_chunks.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// The linear layer of a fused loss, with its classes padded as the device prefers.
struct Head {
  template <class Op>
  Head(Builder& b, Op op, Type logits)
      : padding(classPaddingOf(op.getWeight())), weight(withClasses(b, op.getWeight(), padding)) {
    const Value bias = withClasses(b, op.getBias(), padding);
    // A library call takes only a bias of its result's type.
    const bool addsLater = bias && elementOf(bias) != logits;
    Value scores = b.matmul(op.getX(), b.transpose(weight), addsLater ? Value() : bias, logits);
    product = scores.getDefiningOp<MatmulOp>();
    if (addsLater)
      scores = b(scores) + b.cast(bias, logits);
    entropy.emplace(b, b.cast(scores, b.getF32Type()), op.getLabels(), op.getIgnored(), padding);
  }

  int64_t padding;
  Value weight;
  MatmulOp product;
  std::optional<CrossEntropy> entropy;
};

/// The only cross-entropy of an entry point that reads nothing but text, or else null.
Operation* lossOfText(Function entry) {
  const auto isText = [](mlir::BlockArgument input) {
    const llvm::StringRef name = inputName(input);
    return !isFloat(input) && (name == "ids" || name == "labels" || name == "documents");
  };
  const auto losses = llvm::filter_to_vector(llvm::make_pointer_range(entry.front()),
                                             llvm::IsaPred<CrossEntropyOp, LinearCrossEntropyOp>);
  const bool isOne = losses.size() == 1 && llvm::all_of(entry.getArguments(), isText) &&
                     !Scans(entry.front()).varies(losses.front());
  return isOne ? losses.front() : nullptr;
}

/// Each with the mesh axes along which its rows are split.
using Losses = llvm::DenseMap<Operation*, MeshAxes>;

void replace(Operation* loss, const CrossEntropy& entropy, Losses& scored) {
  loss->getResult(0).replaceAllUsesWith(entropy.loss());
  const auto found = scored.find(loss);
  if (found == scored.end())
    return;
  const auto entry = loss->getParentOfType<Function>();
  Builder b = Builder::before(loss);
  addOutput(entry, allReduce(b, Reducer::sum, entropy.targets(), found->second), "labels");
  addOutput(entry, allReduce(b, Reducer::sum, entropy.hits(), found->second), "hits");
  scored.erase(found);
}

// Each of these two returns the matmul that gives the logits.

MatmulOp expand(LinearCrossEntropyOp op, Losses& scored) {
  Builder b = Builder::before(op);
  const Head head(b, op, b.getF32Type());
  replace(op, *head.entropy, scored);
  return head.product;
}

MatmulOp expand(LinearCrossEntropyGradOp op) {
  Builder b = Builder::before(op);
  const Head head(b, op, elementOf(op.getX()));
  const auto unpadded = [&](Value gradient) {
    return b.slice(gradient, 0, 0, shapeOf(op.getWeight())[0]);
  };
  op.getLoss().replaceAllUsesWith(head.entropy->loss());
  const Value dLogits = b.cast(head.entropy->dLogits(op.getDLoss()), elementOf(op.getX()));
  op.getDX().replaceAllUsesWith(b.matmul(dLogits, head.weight, {}, elementOf(op.getDX())));
  op.getDWeight().replaceAllUsesWith(unpadded(b.matmul(b.transpose(dLogits), op.getX())));
  const Value dBias = b.reduce(Reducer::sum, b.cast(dLogits, b.getF32Type()), {0});
  op.getDBias().replaceAllUsesWith(unpadded(b.reshape(dBias, {countOf(dBias)})));
  return head.product;
}

bool isLarge(MatmulOp head) { return chunkRowsOf(head) < shapeOf(head)[0]; }

/// The large heads that are no part of a fused loss, by their number of rows. Heads with equally
/// many share their chunks, since one loss may compare them, as in distillation.
llvm::MapVector<int64_t, SmallVector<MatmulOp>> plainHeadsOf(Function entry) {
  llvm::MapVector<int64_t, SmallVector<MatmulOp>> heads;
  if (phaseOf(entry) == Phase::accumulate || phaseOf(entry) == Phase::evaluate)
    for (MatmulOp head : wideningHeadsOf(entry.front()))
      if (isLarge(head) && RowRegion::around(head))
        heads[shapeOf(head)[0]].push_back(head);
  return heads;
}

/// One at a time, since chunking a region erases the ops that it has copied.
template <class Op> void expandFused(Function entry, auto&... context) {
  while (!entry.getOps<Op>().empty()) {
    Op op = *entry.getOps<Op>().begin();
    const MatmulOp head = expand(op, context...);
    op.erase();
    eraseDeadOps(entry.front());
    if (isLarge(head))
      if (const std::optional<RowRegion> region = RowRegion::around(head))
        runInChunks(*region);
  }
}

} // namespace

void expandLoss(mlir::ModuleOp module) {
  Losses scored;
  for (Function entry : entriesOf(module, Phase::evaluate))
    if (Operation* loss = lossOfText(entry))
      scored[loss] = loss->hasAttr(kOwnRows) ? MeshAxes::context : MeshAxes::none;
  module.walk([](Operation* op) { op->removeDiscardableAttr(kOwnRows); });
  for (CrossEntropyOp op : collect<CrossEntropyOp>(module)) {
    Builder b = Builder::before(op);
    replace(op, CrossEntropy(b, op.getLogits(), op.getLabels(), op.getIgnored()), scored);
  }
  for (Function entry : module.getOps<Function>()) {
    eraseDeadOps(entry.front());
    for (const auto& [rows, heads] : plainHeadsOf(entry))
      if (const std::optional<RowRegion> region = RowRegion::around(heads))
        runInChunks(*region);
    expandFused<LinearCrossEntropyOp>(entry, scored);
    expandFused<LinearCrossEntropyGradOp>(entry);
  }
}

} // namespace ingot::passes
