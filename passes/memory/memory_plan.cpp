// Gives every state, constant and intermediate value its offset in the arena of its memory space.
// Needs a schedule.
//
// State and constants come first. The entry points share the bytes after them, and within one, two
// values share bytes if no launch needs both, or if a kernel can write one over the other. A value
// that is written to a state is made there, and a piece of a concat is made in its place.
// ir/analysis/scan_storage.h places the values of loops. Without
// the option `buffer_reuse`, no two values of an entry point share bytes.
//
//   %y = ingot.fusion (%x)   =>   %y = ingot.fusion (%x) {ingot.offsets = array<i64: 4096>}

#include "ir/analysis/indexing.h"
#include "ir/memory_space.h"
#include "passes/memory/packing.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

int64_t paddedBytes(Type type, int64_t alignment) {
  auto tensor = mlir::cast<mlir::RankedTensorType>(type);
  return llvm::alignTo(tensor.getNumElements() * bytesOf(tensor.getElementType()), alignment);
}

/// The offsets in the persistent part of the arena, by a state's name or a constant's value.
struct Lasting {
  void add(mlir::Attribute key, Type type) {
    if (offsets.try_emplace(key, bytes).second)
      bytes += paddedBytes(type, alignment);
  }

  Place place = Place::device;
  int64_t alignment = 1;
  llvm::DenseMap<mlir::Attribute, int64_t> offsets;
  int64_t bytes = 0;
};

class EntryPlanner {
public:
  EntryPlanner(Function entry, const Lasting& lasting, bool reuses)
      : entry_(entry), lasting_(lasting), reuses_(reuses), liveness_(entry) {
    for (WriteOp write : entry.getOps<WriteOp>())
      written_[write.getValue()] = write.getStateAttr().getAttr();
  }

  /// Returns the transient bytes that the entry point needs.
  int64_t run() {
    for (Value input : inputs())
      open(input, 0);
    for (Operation& op : entry_.front()) {
      if (!op.hasAttr(kLaunch) || placeOf(&op) != lasting_.place)
        continue;
      for (mlir::OpResult result : op.getResults()) {
        const Value buffer = storage_.ownerOf(result);
        if (!lastingKey(buffer) && !blockOf_.contains(buffer) && !(reuses_ && reuseOperand(result)))
          open(buffer, liveness_.firstUse(result));
      }
    }
    const int64_t extent = pack(blocks_);
    placePieces();
    annotate();
    return extent;
  }

private:
  ArrayRef<mlir::BlockArgument> inputs() {
    return entry_.getArguments().take_front(lasting_.place == Place::device ? SIZE_MAX : 0);
  }

  mlir::Attribute lastingKey(Value value) const {
    if (auto read = value.getDefiningOp<ReadOp>())
      return read.getStateAttr().getAttr();
    if (auto constant = value.getDefiningOp<ConstantOp>())
      return constant.getValue();
    return written_.lookup(value);
  }

  void open(Value value, int64_t launch) {
    blockOf_[value] = blocks_.size();
    blocks_.push_back(
        {{static_cast<int64_t>(llvm::alignTo(storage_.bytesOf(value), lasting_.alignment)), launch,
          reuses_ ? std::max(launch, liveness_.lastUse(value)) : Liveness::kAfterAll}});
  }

  /// Puts a result in the block of an operand that nothing else needs any more.
  bool reuseOperand(mlir::OpResult result) {
    Operation* fusion = result.getOwner();
    for (Value operand : fusion->getOperands()) {
      if (!blockOf_.contains(operand) || overwritten_.contains(operand) ||
          storage_.hasSlot(result) || storage_.hasSlot(operand) ||
          storage_.scans().loopOf(operand) != storage_.scans().loopOf(fusion) ||
          liveness_.lastUse(operand, fusion) >= Liveness::launchOf(fusion) ||
          !mayOverwrite(result, operand))
        continue;
      overwritten_.insert(operand);
      const size_t block = blockOf_.at(operand);
      blockOf_[result] = block;
      blocks_[block].last = std::max(blocks_[block].last, liveness_.lastUse(result));
      return true;
    }
    return false;
  }

  int64_t offsetOf(Value value) const {
    if (const auto piece = pieceOffsets_.find(value); piece != pieceOffsets_.end())
      return piece->second;
    if (const mlir::Attribute key = lastingKey(value))
      return lasting_.offsets.at(key);
    if (mlir::isa_and_nonnull<ScanOp, EndScanOp>(value.getDefiningOp()))
      return 0;
    const Slot slot = storage_.slotOf(value);
    return slot.offset + (slot.within != value
                              ? offsetOf(slot.within)
                              : lasting_.bytes + blocks_[blockOf_.at(value)].offset);
  }

  /// From the last concat back, so that one which is a piece itself has its place by then.
  void placePieces() {
    for (Operation& op : llvm::reverse(entry_.front())) {
      auto concat = mlir::dyn_cast<ConcatOp>(op);
      if (!concat || placeOf(&op) != lasting_.place)
        continue;
      const int64_t axis = concat.getAxis();
      const int64_t stride = storageOf(concat).layout.strides[axis] * bytesOf(elementOf(concat));
      int64_t offset = offsetOf(concat);
      for (Value piece : concat.getPieces()) {
        if (piece.hasOneUse())
          pieceOffsets_[piece] = offset;
        offset += shapeOf(piece)[axis] * stride;
      }
    }
  }

  void annotate() {
    mlir::Builder b(entry_);
    for (mlir::BlockArgument input : inputs())
      entry_.setArgAttr(input.getArgNumber(), kOffset, b.getI64IntegerAttr(offsetOf(input)));
    for (Operation& op : entry_.front())
      if (op.getNumResults() > 0 && placeOf(&op) == lasting_.place)
        kOffsets.set(&op,
                     llvm::map_to_vector(op.getResults(), [&](Value v) { return offsetOf(v); }));
  }

  Function entry_;
  const Lasting& lasting_;
  bool reuses_;
  Liveness liveness_;
  const ScanStorage& storage_ = liveness_.storage();
  llvm::DenseMap<Value, mlir::Attribute> written_;
  /// Each block is for one value, or for a chain of values that are written one over the other.
  std::vector<Block> blocks_;
  llvm::DenseMap<Value, int64_t> pieceOffsets_;
  llvm::DenseMap<Value, size_t> blockOf_;
  llvm::DenseSet<Value> overwritten_;
};

void planArena(mlir::ModuleOp module, Place place) {
  auto states = llvm::to_vector(module.getOps<StateOp>());
  llvm::erase_if(states, [&](StateOp state) { return placeOf(state) != place; });
  llvm::sort(states, [](StateOp x, StateOp y) { return x.getSymName() < y.getSymName(); });
  Lasting lasting;
  lasting.place = place;
  lasting.alignment = Target::of(module).alignment;
  for (StateOp state : states) {
    kOffset.set(state, lasting.bytes);
    lasting.add(state.getSymNameAttr(), state.getType());
  }
  for (ConstantOp constant : collect<ConstantOp>(module))
    if (placeOf(constant.getResult()) == place)
      lasting.add(constant.getValue(), constant.getType());

  const bool reuses = kOptions.of(module).getBufferReuse();
  int64_t transient = 0;
  for (Function entry : module.getOps<Function>())
    transient = std::max(transient, EntryPlanner(entry, lasting, reuses).run());
  const bool isHost = place == Place::host;
  (isHost ? kHostStateBytes : kStateBytes).set(module, lasting.bytes);
  (isHost ? kHostTransientBytes : kTransientBytes).set(module, transient);
}

} // namespace

void memoryPlan(mlir::ModuleOp module) {
  for (Function entry : module.getOps<Function>()) {
    for (Operation& op : entry.front().without_terminator()) {
      const bool isLaunched = !mlir::isa<Primitive>(op) && op.hasAttr(kLaunch);
      if (!isLaunched && !isScanOp(&op) && !mlir::isa<ConcatOp, ConstantOp, ReadOp, WriteOp>(op)) {
        op.emitOpError("needs fusion and scheduling before the memory plan");
        return;
      }
    }
  }
  planArena(module, Place::device);
  planArena(module, Place::host);
}

} // namespace ingot::passes
