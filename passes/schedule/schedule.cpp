// Fixes the order of the fusions and numbers their launches.
//
// A fusion writes state in place, so it must follow every other reader of the old value. Where that
// is impossible, as in a swap, it writes a buffer of its own and a later kernel copies that. Light,
// independent neighbours share a launch, so that hundreds of small updates cost one barrier. Where
// launches are expensive, batching.h first makes more of them neighbours. The ops of a loop end up
// in a row, in launches of their own. list_scheduler.h overlaps collectives and transfers with the
// kernels, and a bucket of collectives counts as a launch too.
//
//   %new = ingot.fusion (%w)          %y = ingot.fusion (%w) {ingot.launch = 0}
//   %y = ingot.fusion (%w)       =>   %new = ingot.fusion (%w) {ingot.launch = 1}
//   ingot.write @w, %new              ingot.write @w, %new

#include "ir/analysis/indexing.h"
#include "ir/analysis/turns.h"
#include "ir/transforms/ordering.h"
#include "passes/passes.h"
#include "passes/plan/overlap.h"
#include "passes/plan/plan.h"
#include "passes/schedule/batching.h"
#include "passes/schedule/list_scheduler.h"

#include <map>

namespace ingot::passes {
namespace {

/// Results up to this size may be made earlier than they must be, to share a launch.
constexpr int64_t kSmallBytes = 1 << 18;

void writeThroughCopy(WriteOp write) {
  const Value value = write.getValue();
  Builder b(write.getLoc(), write);
  auto copy = b.make<FusionOp>(value.getType(), FusionKind::loop, value, shapeOf(value), nullptr);
  setPlace(copy, placeOf(value));
  mlir::Block* body = b.createBlock(&copy.getRegion(), {}, value.getType(), value.getLoc());
  b.make<YieldOp>(Value(b.apply<CopyOp>(body->getArgument(0))));
  write.getValueMutable().assign(copy.getResult(0));
}

class Scheduler {
public:
  explicit Scheduler(Function entry) : entry_(entry) {
    for (ReadOp read : entry.getOps<ReadOp>())
      reads_[read.getStateAttr()].push_back(read);
  }

  void run(const Target& target) {
    if (target.batchesKernels && !entry_->getParentOp()->hasAttr(kUnbatched)) {
      hoisted_ = hoistRoundings(entry_);
      sinkSmallFusions(entry_, hoisted_);
      sortByDependence(entry_.front());
    }
    for (WriteOp write : llvm::to_vector(entry_.getOps<WriteOp>()))
      if (!llvm::all_of(reads_[write.getStateAttr()], [&](Value old) {
            return !llvm::is_contained(old.getUsers(), writerOf(write)) ||
                   mayOverwrite(mlir::cast<mlir::OpResult>(write.getValue()), old);
          }))
        writeThroughCopy(write);
    if (entry_->hasAttr(kModelChunk))
      stageEarlyWrites();
    while (!sort()) {
    }
    const Scans scans(entry_.front());
    scans.arrange(entry_.front());
    orderByTurn(entry_, scans);
    overlapTurns(scans);
    numberLaunches(scans);
    for (const auto [op, last] : overlap_.spans)
      kUntil.set(op, launches_.at(last));
  }

private:
  static Operation* writerOf(WriteOp write) { return write.getValue().getDefiningOp(); }

  /// The fusions, other than the writer, that need the value which `write` replaces. A loop's end
  /// stands for its fusions.
  SmallVector<Operation*> readersOf(WriteOp write, const Scans& scans) {
    SmallVector<Operation*> readers;
    for (Value old : reads_[write.getStateAttr()])
      for (Operation* user : old.getUsers())
        if (user != writerOf(write))
          readers.push_back(user);
    for (size_t i = 0; i < readers.size(); ++i) {
      if (mlir::isa<UnstackOp>(readers[i]))
        llvm::append_range(readers, readers[i]->getUsers());
      if (const Loop* loop = scans.loopOf(readers[i]))
        readers[i] = loop->end;
    }
    return readers;
  }

  /// In a pipeline, a new value may be needed in an earlier turn than the old one is.
  void stageEarlyWrites() {
    const Scans scans(entry_.front());
    const Turns turns(entry_, scans);
    const auto early = llvm::filter_to_vector(entry_.getOps<WriteOp>(), [&](WriteOp write) {
      return llvm::any_of(readersOf(write, scans), [&](Operation* reader) {
        return turns.of(reader) > turns.of(writerOf(write));
      });
    });
    llvm::for_each(early, writeThroughCopy);
  }

  /// Sorts the fusions, or else breaks one cycle and returns false.
  bool sort() {
    const Scans scans(entry_.front());
    precedences_.clear();
    for (const Loop& loop : scans.loops()) {
      for (Operation* op : loop.body)
        precedences_.emplace_back(op, loop.end);
      for (const Loop* earlier : loop.earlier)
        precedences_.emplace_back(earlier->end, loop.end);
    }
    for (WriteOp write : entry_.getOps<WriteOp>())
      for (Operation* reader : readersOf(write, scans))
        precedences_.emplace_back(reader, writerOf(write));
    const SmallVector<Operation*> stuck = sortByDependence(entry_.front(), precedences_);
    if (stuck.empty())
      return true;
    // A copy that stages a write waits too, but reads no state and so is on no cycle.
    const llvm::DenseSet<Operation*> isStuck(stuck.begin(), stuck.end());
    auto waits = [&](Operation* op) { return isStuck.contains(op); };
    for (Operation* op : stuck) {
      auto write = mlir::dyn_cast<WriteOp>(op);
      if (write && !staged_.contains(write) && llvm::any_of(readersOf(write, scans), waits)) {
        writeThroughCopy(write);
        staged_.insert(write);
        break;
      }
    }
    return false;
  }

  /// All streams end with a turn, between its receives and its sends.
  void overlapTurns(const Scans& scans) {
    const Turns turns(entry_, scans);
    std::map<int64_t, SmallVector<Operation*>> byTurn;
    for (Operation& op : entry_.front().without_terminator())
      if (!isMessage(&op))
        byTurn[turns.of(&op)].push_back(&op);
    for (const auto& [turn, ops] : byTurn)
      overlapStreams(ops, scans, precedences_, hoisted_, overlap_);
  }

  bool isLight(FusionOp fusion) const {
    auto needsNoRoom = [](Value result) {
      return bytesOf(result) <= kSmallBytes ||
             llvm::all_of(result.getUsers(), llvm::IsaPred<WriteOp, ConcatOp>);
    };
    return streams(fusion) &&
           (hoisted_.contains(fusion) || llvm::all_of(fusion.getResults(), needsNoRoom));
  }

  bool mayShareLaunch(Operation* a, Operation* b) const {
    if (placeOf(a) != placeOf(b) || kTurn.of(a) != kTurn.of(b))
      return false;
    if (isMessage(a) || isMessage(b))
      return a->getName() == b->getName();
    if (mlir::isa<TransferOp>(a) && mlir::isa<TransferOp>(b))
      return true;
    if (isAsynchronous(a) || isAsynchronous(b))
      return overlap_.buckets.contains(a) &&
             overlap_.buckets.lookup(a) == overlap_.buckets.lookup(b);
    return isLight(mlir::cast<FusionOp>(a)) && isLight(mlir::cast<FusionOp>(b));
  }

  /// The last launch that `op` has to wait for.
  int64_t lastPredecessor(Operation* op, const Scans& scans) {
    int64_t last = -1;
    auto follow = [&](Operation* other) { last = std::max(last, launches_.lookup_or(other, -1)); };
    for (Value operand : op->getOperands())
      follow(operand.getDefiningOp());
    for (Operation* user : op->getUsers())
      if (auto write = mlir::dyn_cast<WriteOp>(user))
        llvm::for_each(readersOf(write, scans), follow);
    return last;
  }

  void numberLaunches(const Scans& scans) {
    int64_t launch = -1;
    Operation* previous = nullptr;
    for (Operation& op : entry_.front()) {
      if (mlir::isa<ScanOp, EndScanOp>(op))
        previous = nullptr;
      if (mlir::isa<ConcatOp>(op))
        launches_[&op] = lastPredecessor(&op, scans);
      if (!mlir::isa<FusionOp>(op) && !isAsynchronous(&op) && !isMessage(&op))
        continue;
      if (!previous || !mayShareLaunch(previous, &op) || lastPredecessor(&op, scans) == launch)
        ++launch;
      previous = &op;
      launches_[&op] = launch;
      kLaunch.set(&op, launch);
    }
  }

  Function entry_;
  llvm::DenseMap<mlir::Attribute, SmallVector<Value, 1>> reads_;
  llvm::DenseSet<Operation*> hoisted_;
  SmallVector<Precedence> precedences_;
  Overlap overlap_;
  llvm::DenseSet<Operation*> staged_;
  llvm::DenseMap<Operation*, int64_t> launches_;
};

} // namespace

void schedule(mlir::ModuleOp module) {
  for (WriteOp write : collect<WriteOp>(module)) {
    if (Operation* writer = write.getValue().getDefiningOp();
        !mlir::isa_and_nonnull<FusionOp, ConcatOp>(writer) && !isAsynchronous(writer)) {
      write.emitOpError("needs fusion before scheduling");
      return;
    }
  }
  for (Function entry : module.getOps<Function>())
    Scheduler(entry).run(Target::of(module));
}

} // namespace ingot::passes
