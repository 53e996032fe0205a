// A chunk of a tensor keeps the tensor's rank: its rows lie along the last of the row axes, and the
// others have size 1. So an op's attributes serve its copies as they are.

#include "passes/numerics/loss/row_chunks.h"

#include "ir/target.h"
#include "ir/transforms/ordering.h"

namespace ingot::passes {
namespace {

/// Chunks are unrolled. Past this many they get larger instead, so that compile time stays bounded.
constexpr int64_t kMostChunks = 256;
/// Chunks end where matmul tiles do.
constexpr int64_t kRowMultiple = 64;

Dims withRows(Value value, const RowAxes& axes, int64_t rows) {
  Dims shape(shapeOf(value));
  for (const int64_t axis : axes)
    shape[axis] = axis == axes.back() ? rows : 1;
  return shape;
}

/// Copies of ops for the rows [start, start + size), all made just before one op.
class Chunk {
public:
  Chunk(const RowRegion& region, Operation* place, bool isBackward, int64_t start, int64_t size)
      : region_(region), place_(place), isBackward_(isBackward), start_(start), size_(size) {}

  /// The op's result for these rows, or their share of it if the op reduces over the rows.
  Value copy(Operation* op, const RowForm& form) {
    const Value whole = op->getResult(0);
    Builder b = builderLike(op);
    SmallVector<Value, 3> operands;
    for (auto [operand, axes] : llvm::zip(op->getOperands(), form.operands))
      operands.push_back(axes.empty() ? operand : rowsOf(b, operand, axes, whole));

    const Dims shape = withRows(whole, form.result, size_);
    Value result;
    if (mlir::isa<ReshapeOp>(op)) {
      result = b.reshape(operands[0], shape);
    } else if (mlir::isa<BroadcastOp>(op)) {
      result = b.broadcast(operands[0], shape);
    } else if (auto reduce = mlir::dyn_cast<ReduceOp>(op)) {
      result = b.reduce(reduce.getReducer(), operands[0], reduce.getAxes());
    } else if (form.result.empty()) {
      result = b.matmul(operands[0], operands[1]);
    } else {
      Operation* own = b.clone(*op);
      b.annotate(own);
      own->setOperands(operands);
      result = own->getResult(0);
      result.setType(typeOf(whole).clone(shape));
    }
    return made_[whole] = result;
  }

  Builder builderLike(Operation* op) const {
    Builder b = Builder::before(op);
    b.setInsertionPoint(place_);
    if (isBackward_)
      b.addAttribute(kBackward);
    return b;
  }

private:
  /// `user` is the result of the op that needs these rows.
  Value rowsOf(Builder& b, Value value, const RowAxes& axes, Value user) {
    const RowRegion::Member* member = region_.memberGiving(value);
    if (member && member->form.result == axes)
      return made_.contains(value) ? made_.at(value) : copy(value.getDefiningOp(), member->form);
    if (const std::optional<double> splat = splatOf(value))
      return b.constant(withRows(value, axes, size_), elementOf(value), *splat);

    if (user.getDefiningOp<BroadcastOp>()) {
      if (llvm::all_of(axes, [&](int64_t axis) { return shapeOf(value)[axis] == 1; }))
        return value;
      Dims everyRow(shapeOf(value));
      for (const int64_t axis : axes)
        everyRow[axis] = shapeOf(user)[axis];
      value = b.broadcast(value, everyRow);
    }
    // What has the logits' size and is cheap, such as one-hot labels, is made chunk by chunk too.
    Operation* op = value.getDefiningOp();
    if (op && !member && region_.isWide(value) &&
        (op->hasTrait<Pointwise>() || mlir::isa<View>(op))) {
      if (const Value known = outside_.lookup({value, axes.back()}))
        return known;
      if (const std::optional<RowForm> form = formGiving(op, axes)) {
        const Value rows = copy(op, *form);
        return outside_[{value, axes.back()}] = rows;
      }
    }
    const int64_t rows = shapeOf(MatmulOp(region_.heads.front()))[0];
    return b.slice(b.reshape(value, withRows(value, axes, rows)), axes.back(), start_, size_);
  }

  const RowRegion& region_;
  Operation* place_;
  bool isBackward_;
  int64_t start_, size_;
  llvm::DenseMap<Value, Value> made_;
  /// The chunks of values outside the region, by the last of their row axes.
  llvm::DenseMap<std::pair<Value, int64_t>, Value> outside_;
};

Value combine(Builder& b, Operation* op, Value total, Value share) {
  auto reduce = mlir::dyn_cast<ReduceOp>(op);
  if (!reduce || reduce.getReducer() == Reducer::sum)
    return b(total) + share;
  return reduce.getReducer() == Reducer::max ? b.apply<MaxOp>(total, share)
                                             : b.apply<MinOp>(total, share);
}

/// A later sweep computes the wide values again, and takes the others from this one's results.
void sweep(const RowRegion& region, ArrayRef<Operation*> ops, int64_t size) {
  // As one pass, a chunk's loss and its gradient share their kernel and all that both compute.
  const bool isBackward = llvm::any_of(ops, [](Operation* op) { return op->hasAttr(kBackward); });
  const int64_t rows = shapeOf(MatmulOp(region.heads.front()))[0];
  llvm::MapVector<Operation*, SmallVector<Value>> pieces;
  std::optional<Chunk> chunk;
  for (int64_t start = 0; start < rows; start += size) {
    chunk.emplace(region, ops.back(), isBackward, start, std::min(size, rows - start));
    for (Operation* op : ops) {
      const RowForm& form = region.members.find(op)->second.form;
      const Value piece = chunk->copy(op, form);
      if (region.isWide(op->getResult(0)))
        continue;
      SmallVector<Value>& own = pieces[op];
      if (Builder b = chunk->builderLike(op); form.result.empty() && !own.empty())
        own.front() = combine(b, op, own.front(), piece);
      else
        own.push_back(piece);
    }
  }
  for (const auto& [op, own] : pieces) {
    Builder b = chunk->builderLike(op);
    const RowAxes& axes = region.members.find(op)->second.form.result;
    Value whole = op->getResult(0);
    whole.replaceAllUsesWith(axes.empty() ? b.cast(own.front(), elementOf(whole))
                                          : b.reshape(b.concat(own, axes.back()), shapeOf(whole)));
  }
}

} // namespace

int64_t chunkRowsOf(MatmulOp head) {
  const Target& target = Target::of(head->getParentOfType<mlir::ModuleOp>());
  // Logits of a wider type get fewer rows, so that a chunk takes the same memory.
  const int64_t most =
      target.lossChunkElements * bytesOf(elementOf(head.getLhs())) / bytesOf(elementOf(head));
  const int64_t count = std::min(llvm::divideCeilSigned(countOf(head), most), kMostChunks);
  return llvm::alignTo(llvm::divideCeil(shapeOf(head)[0], count), kRowMultiple);
}

void runInChunks(const RowRegion& region) {
  mlir::Block& block = *region.heads.front()->getBlock();
  const int64_t size = *llvm::min_element(llvm::map_to_vector(region.heads, chunkRowsOf));
  std::vector<SmallVector<Operation*>> sweeps(region.sweeps);
  for (const auto& [op, member] : region.members)
    sweeps[member.sweep].push_back(op);
  for (const SmallVector<Operation*>& ops : sweeps)
    if (!ops.empty())
      sweep(region, ops, size);
  sortByDependence(block);
  eraseDeadOps(block);
}

} // namespace ingot::passes
