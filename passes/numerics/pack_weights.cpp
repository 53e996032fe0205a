// Holds each weight that frozen-weights has chosen for NF4 as the words of its blocks, and expands
// it again for each op that uses it, just before that op, so that no expanded copy outlives a
// product. Needs the weights split among the ranks, and no simplify may follow: it would merge the
// copies. The runtime quantises what it loads, and the first values too.
//
//   ingot.state parameter @w : [64, 128] f32        ingot.state parameter @w : [64, 18] i32
//   %h = ingot.cast (ingot.read @w)            =>   ingot.matmul %x, (ingot.cast (ingot.nf4 ...))
//   ingot.matmul %x, %h                             ingot.matmul %g, (ingot.cast (ingot.nf4 ...))
//   ingot.matmul %g, %h

#include "ir/sharding.h"
#include "ir/transforms/ordering.h"
#include "passes/passes.h"
#include "passes/plan/plan.h"
#include "runtime/base/nf4.h"

#include <fmt/format.h>

namespace ingot::passes {
namespace {

using nf4::kBlock;

/// Rows of whole blocks keep their axes, which ranks may split. Other blocks run across rows.
Dims wordShapeOf(ArrayRef<int64_t> shape) {
  if (shape.back() % kBlock != 0)
    return {nf4::wordsFor(product(shape))};
  Dims words(shape);
  words.back() = nf4::wordsFor(shape.back());
  return words;
}

/// Restates the sharding in words. Fails if a block would lie on two ranks.
bool shardWords(StateOp state) {
  const ShardingAttr sharding = kSharding.of(state);
  if (!sharding)
    return true;
  const ArrayRef<int64_t> whole = sharding.getShape();
  SmallVector<SplitAttr> splits(sharding.getSplits());
  for (SplitAttr& split : splits) {
    const bool cutsRows = split.getAxis() == std::ssize(whole) - 1;
    const int64_t ranks = cutsRows ? meshOf(state).ranks(split.getMeshAxes()) : 1;
    Dims lengths(cutsRows ? split.getSegments() : whole.take_back());
    for (int64_t& length : lengths) {
      if (length % (ranks * kBlock) != 0) {
        mlir::emitError(state.getLoc())
            << "the frozen weight '" << state.getSymName() << "' cannot be both split and in nf4: "
            << "a rank's " << llvm::divideCeilSigned(length, ranks)
            << " inputs are no whole blocks of " << kBlock << "; shard it with ZeRO instead";
        return false;
      }
      length = nf4::wordsFor(length);
    }
    if (cutsRows)
      split = SplitAttr::get(state.getContext(), split.getMeshAxes(), split.getAxis(), lengths);
  }
  kSharding.set(state, ShardingAttr::get(state.getContext(), wordShapeOf(whole), splits,
                                         sharding.getPartial()));
  return true;
}

/// The f32 values of `shape`. All but the one elementwise op are index maps.
Value expand(Builder& b, StateOp state, ArrayRef<int64_t> shape) {
  const int64_t count = product(shape);
  const int64_t blocks = llvm::divideCeilSigned(count, kBlock);
  constexpr int64_t kCodeWords = nf4::kBlockWords - 1;
  const Dims space = {blocks, kCodeWords, nf4::kCodesInWord};
  const Value words = b.reshape(b.read(state), {blocks, nf4::kBlockWords, 1});
  const Value codes = b.broadcast(b.slice(words, 1, 0, kCodeWords), space);
  const Value positions = b.iota(space, 2);
  const Value scales = b.broadcast(b.slice(words, 1, kCodeWords, 1), space);
  Value values = b.apply<Nf4Op>(typeOf(codes).clone(b.getF32Type()), codes, positions, scales);
  if (count % kBlock != 0)
    values = b.slice(b.reshape(values, {blocks * kBlock}), 0, 0, count);
  return b.reshape(values, shape);
}

/// A copy of a weight that is only rounded or rearranged, with the builder's place and attributes.
Value copyOfForm(Builder& b, Value form, StateOp state) {
  Operation* op = form.getDefiningOp();
  if (mlir::isa<ReadOp>(op))
    return expand(b, state, shapeOf(form));
  const Value operand = copyOfForm(b, op->getOperand(0), state);
  Operation* copy = b.clone(*op);
  copy->setOperand(0, operand);
  copy->setLoc(b.getLoc());
  copy->setDiscardableAttrs(b.getDictionaryAttr({}));
  b.annotate(copy);
  return copy->getResult(0);
}

void expandForEachUser(Value form, StateOp state) {
  for (mlir::OpOperand& use : llvm::make_early_inc_range(form.getUses())) {
    if (mlir::isa<View, CastOp>(use.getOwner())) {
      expandForEachUser(use.getOwner()->getResult(0), state);
      continue;
    }
    Builder b = Builder::before(use.getOwner());
    use.set(copyOfForm(b, form, state));
  }
}

} // namespace

void packWeights(mlir::ModuleOp module) {
  int64_t bytes = 0;
  for (StateOp state : module.getOps<StateOp>()) {
    if (!state->hasAttr(kNf4Shape))
      continue;
    if (!shardWords(state))
      return;
    const Dims words = wordShapeOf(mlir::cast<mlir::ShapedType>(state.getType()).getShape());
    state.setType(mlir::RankedTensorType::get(words, mlir::Builder(module).getI32Type()));
    state.setFill(llvm::APFloat(0.0));
    state->removeDiscardableAttr(kSplitHint);
    bytes += product(words) * static_cast<int64_t>(sizeof(int32_t));
  }
  if (bytes == 0)
    return;
  const Symbols symbols(module);
  for (WriteOp write : collect<WriteOp>(module))
    if (symbols.state(write.getState())->hasAttr(kNf4Shape))
      write.erase();
  for (ReadOp read : collect<ReadOp>(module))
    if (StateOp state = symbols.state(read.getState()); state->hasAttr(kNf4Shape))
      expandForEachUser(read, state);
  for (Function entry : module.getOps<Function>())
    eraseDeadOps(entry.front());
  addDecision(module, fmt::format("Holds {} of frozen weights in nf4, and expands each for one "
                                  "product at a time.",
                                  describeBytes(bytes)));
}

} // namespace ingot::passes
