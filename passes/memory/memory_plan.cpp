// Gives every state, constant and intermediate value its offset in the arena of its memory space.
// Needs a schedule.
//
// State and constants come first. The entry points share the bytes after them, and within one, two
// values share bytes if no launch needs both, or if a kernel can write one over the other. A value
// that is written to a state is made there, and a piece of a concat is made in its place.
// ir/analysis/scan_storage.h places the values of loops. Without
// the option `buffer_reuse`, no two values of an entry point share bytes.
//
// Each stage of a pipeline has the arena to itself. After its states come a slot for each
// micro-batch in flight, with the values that outlast a turn, then the boxes of its messages, and
// then the rest.
//
//   %y = ingot.fusion (%x)   =>   %y = ingot.fusion (%x) {ingot.offsets = array<i64: 4096>}

#include "ir/analysis/indexing.h"
#include "ir/analysis/pipelined_entry.h"
#include "ir/memory_space.h"
#include "passes/memory/packing.h"
#include "passes/passes.h"

#include <deque>

namespace ingot::passes {
namespace {

int64_t paddedBytes(Type type, int64_t alignment) {
  auto tensor = mlir::cast<mlir::RankedTensorType>(type);
  return llvm::alignTo(tensor.getNumElements() * bytesOf(tensor.getElementType()), alignment);
}

/// The offsets in the persistent part of the arena, by a state's name or a constant's value.
struct Lasting {
  /// It gets one offset on all these stages.
  void add(mlir::Attribute key, Type type, ArrayRef<int64_t> stages) {
    int64_t offset = 0;
    for (const int64_t stage : stages)
      offset = std::max(offset, ends[stage]);
    if (offsets.try_emplace(key, offset).second)
      for (const int64_t stage : stages)
        ends[stage] = offset + paddedBytes(type, alignment);
  }
  int64_t bytes() const { return *llvm::max_element(ends); }

  Place place = Place::device;
  int64_t alignment = 1;
  llvm::DenseMap<mlir::Attribute, int64_t> offsets;
  /// By stage.
  SmallVector<int64_t> ends;
};

class EntryPlanner {
public:
  EntryPlanner(Function entry, const Lasting& lasting, bool reuses)
      : entry_(entry), lasting_(lasting), reuses_(reuses), liveness_(entry) {
    for (WriteOp write : entry.getOps<WriteOp>())
      written_[write.getValue()] = write.getStateAttr().getAttr();
  }

  /// The bytes of one slot, and of the other values.
  struct Extents {
    int64_t slot = 0;
    int64_t rest = 0;
  };

  Extents pack() {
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
    findSlotted();
    return {packBlocks(true), packBlocks(false)};
  }

  void placeAt(Extents starts) {
    for (auto [position, block] : llvm::enumerate(blocks_))
      block.offset += isSlotted_[position] ? starts.slot : starts.rest;
    placePieces();
    annotate();
  }

private:
  ArrayRef<mlir::BlockArgument> inputs() {
    return entry_.getArguments().take_front(lasting_.place == Place::device ? SIZE_MAX : 0);
  }

  void findSlotted() {
    isSlotted_.resize(blocks_.size());
    if (!entry_->hasAttr(kModelChunk) || !overlapsMicroBatches(entry_))
      return;
    SmallVector<mlir::IntegerAttr> turns(1);
    for (Operation& op : entry_.front())
      if (op.hasAttr(kLaunch)) {
        turns.resize(Liveness::launchOf(&op) + 1);
        turns.back() = kTurn.of(&op);
      }
    for (auto [position, block] : llvm::enumerate(blocks_))
      isSlotted_[position] =
          turns[block.first] != turns[std::min(block.last, std::ssize(turns) - 1)];
  }

  int64_t packBlocks(bool slotted) {
    const auto positions = llvm::filter_to_vector(llvm::seq(blocks_.size()), [&](size_t position) {
      return isSlotted_[position] == slotted;
    });
    auto own = llvm::map_to_vector(positions, [&](size_t position) { return blocks_[position]; });
    const int64_t extent = passes::pack(own);
    for (auto [position, block] : llvm::zip(positions, own))
      blocks_[position] = block;
    return extent;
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
    return slot.offset +
           (slot.within != value ? offsetOf(slot.within) : blocks_[blockOf_.at(value)].offset);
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
  llvm::BitVector isSlotted_;
  llvm::DenseMap<Value, int64_t> pieceOffsets_;
  llvm::DenseMap<Value, size_t> blockOf_;
  llvm::DenseSet<Value> overwritten_;
};

/// What more stages hold comes first, which leaves the fewest gaps.
Lasting planLasting(mlir::ModuleOp module, Place place) {
  const auto all = llvm::to_vector(llvm::seq(stagesOf(module)));
  const auto holdersOf = [&](StateOp state) -> ArrayRef<int64_t> {
    return state->hasAttr(kHolders) ? kHolders.of(state).asArrayRef() : all;
  };
  auto states = llvm::to_vector(module.getOps<StateOp>());
  llvm::erase_if(states, [&](StateOp state) { return placeOf(state) != place; });
  std::ranges::sort(states, {}, [&](StateOp state) {
    return std::pair(-std::ssize(holdersOf(state)), state.getSymName());
  });
  Lasting lasting;
  lasting.place = place;
  lasting.alignment = Target::of(module).alignment;
  lasting.ends.resize(all.size());
  const auto add = [&](StateOp state) {
    lasting.add(state.getSymNameAttr(), state.getType(), holdersOf(state));
    kOffset.set(state, lasting.offsets.at(state.getSymNameAttr()));
  };
  auto* const ofSome =
      llvm::find_if(states, [](StateOp state) { return state->hasAttr(kHolders); });
  std::for_each(states.begin(), ofSome, add);
  for (ConstantOp constant : collect<ConstantOp>(module))
    if (placeOf(constant.getResult()) == place)
      lasting.add(constant.getValue(), constant.getType(), all);
  std::for_each(ofSome, states.end(), add);
  return lasting;
}

/// Plans the chunks of an entry point on one stage, and returns where their bytes end.
int64_t planStage(const PipelinedEntry& entry, int64_t stage, const Lasting& lasting, bool reuses) {
  const auto functions = llvm::filter_to_vector(
      entry.functions, [&](Function function) { return stageOf(function) == stage; });
  std::deque<EntryPlanner> planners;
  EntryPlanner::Extents most;
  for (const Function function : functions) {
    const auto [slot, rest] = planners.emplace_back(function, lasting, reuses).pack();
    most = {std::max(most.slot, slot), std::max(most.rest, rest)};
  }
  const int64_t first = lasting.ends[stage];
  int64_t rest = first;
  if (lasting.place == Place::device) {
    rest += (most.slot * entry.slots[stage]) + entry.boxBytes[stage];
    for (const Function function : functions)
      kSlots.set(function, ArrayRef<int64_t>{first, most.slot});
  } else if (most.slot > 0) {
    mlir::emitError(functions.front()->getLoc(),
                    "a pipeline cannot keep values in the host's memory from turn to turn");
  }
  for (EntryPlanner& planner : planners)
    planner.placeAt({first, rest});
  return rest + most.rest;
}

void planArena(mlir::ModuleOp module, ArrayRef<PipelinedEntry> pipelined, Place place) {
  const Lasting lasting = planLasting(module, place);
  const bool reuses = kOptions.of(module).getBufferReuse();
  int64_t end = lasting.bytes();
  for (Function entry : module.getOps<Function>()) {
    if (entry->hasAttr(kModelChunk))
      continue;
    EntryPlanner planner(entry, lasting, reuses);
    end = std::max(end, lasting.bytes() + planner.pack().rest);
    planner.placeAt({.rest = lasting.bytes()});
  }
  for (const PipelinedEntry& entry : pipelined)
    for (const int64_t stage : llvm::seq(stagesOf(module)))
      end = std::max(end, planStage(entry, stage, lasting, reuses));
  const bool isHost = place == Place::host;
  (isHost ? kHostStateBytes : kStateBytes).set(module, lasting.bytes());
  (isHost ? kHostTransientBytes : kTransientBytes).set(module, end - lasting.bytes());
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
  if (const auto pipelined = pipelinedEntriesOf(module))
    for (const Place place : {Place::device, Place::host})
      planArena(module, *pipelined, place);
}

} // namespace ingot::passes
