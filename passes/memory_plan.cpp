// Gives every state, constant and intermediate value its offset in the arena of its memory space.
// Needs a schedule.
//
// State and constants come first. The entry points share the bytes after them, and within one, two
// values share bytes if no launch needs both, or if a kernel can write one over the other. A value
// that is written to a state is made there, and a piece of a concat is made in its place. Without
// `Options::bufferReuse`, no two values of an entry point share bytes.
//
//   %y = ingot.fusion (%x)   =>   %y = ingot.fusion (%x) {ingot.offset = array<i64: 4096>}

#include "ir/tracing.h"
#include "passes/offload/timing.h"
#include "passes/overlap.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

int64_t paddedBytes(Type type, int64_t alignment) {
  auto tensor = mlir::cast<mlir::RankedTensorType>(type);
  return llvm::alignTo(tensor.getNumElements() * bytesOf(tensor.getElementType()), alignment);
}

/// Bytes that one value holds, or a chain of values each written over the last.
struct Block {
  bool overlapsInTime(const Block& other) const {
    return first <= other.last && other.first <= last;
  }

  int64_t bytes;
  /// The launches that it spans.
  int64_t first;
  int64_t last;
  int64_t offset = 0;
};

/// Places the largest blocks first, each at the lowest offset that is free. Returns the extent.
int64_t pack(std::vector<Block>& blocks) {
  auto bySize = llvm::to_vector(llvm::make_pointer_range(blocks));
  llvm::sort(bySize, [](const Block* a, const Block* b) {
    return a->bytes != b->bytes ? a->bytes > b->bytes : a < b;
  });
  std::vector<const Block*> placed; // By offset.
  int64_t extent = 0;
  for (Block* block : bySize) {
    for (const Block* other : placed) {
      if (other->offset >= block->offset + block->bytes)
        break;
      if (other->overlapsInTime(*block))
        block->offset = std::max(block->offset, other->offset + other->bytes);
    }
    auto lower = [](const Block* a, const Block* b) { return a->offset < b->offset; };
    placed.insert(llvm::upper_bound(placed, block, lower), block);
    extent = std::max(extent, block->offset + block->bytes);
  }
  return extent;
}

/// The lasting part of the arena, by a state's name or a constant's value.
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
      : entry_(entry), lasting_(lasting), reuses_(reuses) {}

  /// Returns the transient bytes that the entry point needs.
  int64_t run() {
    for (Value input : inputs())
      open(input, 0);
    for (Operation& op : entry_.front()) {
      if (!op.hasAttr(kLaunch) || placeOf(&op) != lasting_.place)
        continue;
      for (mlir::OpResult result : op.getResults()) {
        const Value buffer = storageOf(result).buffer;
        if (!lastingKey(buffer) && !blockOf_.contains(buffer) && !(reuses_ && reuseOperand(result)))
          open(buffer, launchOf(&op));
      }
    }
    const int64_t extent = pack(blocks_);
    annotate();
    return extent;
  }

private:
  ArrayRef<mlir::BlockArgument> inputs() {
    return entry_.getArguments().take_front(lasting_.place == Place::device ? SIZE_MAX : 0);
  }

  static int64_t launchOf(Operation* op) {
    auto launch = op->getAttrOfType<mlir::IntegerAttr>(kLaunch);
    return launch ? launch.getInt() : INT64_MAX; // The return comes after every launch.
  }

  /// The last launch during which an op runs. An asynchronous one has until its result is needed;
  /// reusing its operand's bytes any sooner would make a kernel wait for it.
  static int64_t endOf(Operation* op) {
    if (op->hasAttr(kLaunch) && (mlir::isa<TransferOp>(op) || placeOf(op) == Place::host))
      return launchOf(op) + kTransferLag;
    if (!isAsynchronous(op))
      return launchOf(op);
    int64_t needed = INT64_MAX;
    for (Operation* user : op->getUsers())
      needed = std::min(needed, launchOf(user));
    return needed - 1;
  }

  static int64_t lastUseOf(Value value) {
    int64_t last = 0;
    for (Operation* user : value.getUsers())
      last = std::max(last, endOf(user));
    return last;
  }

  static mlir::Attribute lastingKey(Value value) {
    if (auto read = value.getDefiningOp<ReadOp>())
      return read.getStateAttr().getAttr();
    if (auto constant = value.getDefiningOp<ConstantOp>())
      return constant.getValue();
    for (Operation* user : value.getUsers())
      if (auto write = mlir::dyn_cast<WriteOp>(user))
        return write.getStateAttr().getAttr();
    return nullptr;
  }

  void open(Value value, int64_t launch) {
    blockOf_[value] = blocks_.size();
    blocks_.push_back({paddedBytes(value.getType(), lasting_.alignment), launch,
                       reuses_ ? std::max(launch, lastUseOf(value)) : INT64_MAX});
  }

  /// Puts a result in the block of an operand that nothing else needs any more.
  bool reuseOperand(mlir::OpResult result) {
    Operation* fusion = result.getOwner();
    auto isDone = [&](Operation* user) { return user == fusion || endOf(user) < launchOf(fusion); };
    for (Value operand : fusion->getOperands()) {
      if (!blockOf_.contains(operand) || overwritten_.contains(operand) ||
          !llvm::all_of(operand.getUsers(), isDone) || !mayOverwrite(result, operand))
        continue;
      overwritten_.insert(operand);
      const size_t block = blockOf_.at(operand);
      blockOf_[result] = block;
      blocks_[block].last = std::max(blocks_[block].last, lastUseOf(result));
      return true;
    }
    return false;
  }

  int64_t offsetOf(Value value) const {
    const auto [buffer, layout] = storageOf(value);
    if (const mlir::Attribute key = lastingKey(buffer))
      return lasting_.offsets.at(key);
    return lasting_.bytes + blocks_[blockOf_.at(buffer)].offset +
           layout.offset * bytesOf(elementOf(value));
  }

  void annotate() {
    mlir::Builder b(entry_);
    for (mlir::BlockArgument input : inputs())
      entry_.setArgAttr(input.getArgNumber(), kOffset, b.getI64IntegerAttr(offsetOf(input)));
    for (Operation& op : entry_.front())
      if (op.getNumResults() > 0 && placeOf(&op) == lasting_.place)
        op.setDiscardableAttr(kOffset, b.getDenseI64ArrayAttr(llvm::map_to_vector(
                                           op.getResults(), [&](Value v) { return offsetOf(v); })));
  }

  Function entry_;
  const Lasting& lasting_;
  bool reuses_;
  std::vector<Block> blocks_;
  llvm::DenseMap<Value, size_t> blockOf_;
  llvm::DenseSet<Value> overwritten_;
};

void planArena(mlir::ModuleOp module, Place place) {
  mlir::Builder b(module);
  auto states = llvm::to_vector(module.getOps<StateOp>());
  llvm::erase_if(states, [&](StateOp state) { return placeOf(state) != place; });
  llvm::sort(states, [](StateOp x, StateOp y) { return x.getSymName() < y.getSymName(); });
  Lasting lasting;
  lasting.place = place;
  lasting.alignment = DeviceTraits::of(module).alignment;
  for (StateOp state : states) {
    state->setDiscardableAttr(kOffset, b.getI64IntegerAttr(lasting.bytes));
    lasting.add(state.getSymNameAttr(), state.getType());
  }
  for (ConstantOp constant : collect<ConstantOp>(module))
    if (placeOf(constant.getResult()) == place)
      lasting.add(constant.getValue(), constant.getType());

  const bool reuses = Options::of(module).bufferReuse;
  int64_t transient = 0;
  for (Function entry : module.getOps<Function>())
    transient = std::max(transient, EntryPlanner(entry, lasting, reuses).run());
  const bool isHost = place == Place::host;
  if (isHost && lasting.bytes + transient == 0)
    return;
  module->setAttr(isHost ? kHostStateBytes : kStateBytes, b.getI64IntegerAttr(lasting.bytes));
  module->setAttr(isHost ? kHostTransientBytes : kTransientBytes, b.getI64IntegerAttr(transient));
}

} // namespace

void memoryPlan(mlir::ModuleOp module) {
  for (Function entry : module.getOps<Function>()) {
    for (Operation& op : entry.front().without_terminator()) {
      const bool isLaunched = !mlir::isa<Primitive>(op) && op.hasAttr(kLaunch);
      if (!isLaunched && !mlir::isa<ConcatOp, ConstantOp, ReadOp, WriteOp>(op)) {
        op.emitOpError("needs fusion and scheduling before the memory plan");
        return;
      }
    }
  }
  planArena(module, Place::device);
  planArena(module, Place::host);
}

} // namespace ingot::passes
