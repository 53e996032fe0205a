#include "passes/schedule/tasks.h"

#include "ir/memory_space.h"
#include "ir/sharding.h"
#include "passes/plan/launch_time.h"

#include <numeric>

namespace ingot::passes {

using namespace ingot::ir;

namespace {

bool isKept(Operation* user) { return mlir::isa<WriteOp, mlir::func::ReturnOp>(user); }

int64_t transientBytes(mlir::ValueRange values) {
  int64_t bytes = 0;
  for (const Value value : values)
    if (!mlir::isa_and_nonnull<ReadOp, ConstantOp>(value.getDefiningOp()) &&
        !(value.hasOneUse() && isKept(*value.user_begin())))
      bytes += bytesOf(value);
  return bytes;
}

bool mayJoinBucket(const StreamTask& task) {
  return task.stream == Stream::collective &&
         (task.isDeferred || task.ops.front()->hasAttr(kPrefetched));
}

class TaskGraph {
public:
  TaskGraph(ArrayRef<Operation*> ops, const Scans& scans, ArrayRef<Precedence> precedences)
      : module_(ops.front()->getParentOfType<mlir::ModuleOp>()), times_(module_) {
    for (Operation* op : ops)
      add(op, scans);
    for (Operation* op : ops)
      for (const Value operand : op->getOperands())
        connect(operand.getDefiningOp(), op);
    for (const auto [first, second] : precedences)
      connect(first, second);
  }

  void classify(const llvm::DenseSet<Operation*>& pinned) {
    // Whether a task needs anything but state.
    std::vector<bool> isComputed(tasks_.size());
    const auto needsWork = [&](unsigned n) {
      return isComputed[n] || tasks_[n].stream != Stream::none;
    };
    for (auto [n, task] : llvm::enumerate(tasks_))
      isComputed[n] = llvm::any_of(task.before, needsWork);
    for (const unsigned n : llvm::reverse(llvm::seq<unsigned>(tasks_.size()))) {
      StreamTask& task = tasks_[n];
      Operation* op = task.ops.front();
      task.isLazy = isLazy(task, !isComputed[n] && !pinned.contains(op));
      task.isDeferred = task.stream == Stream::host
                            ? !task.isLazy
                            : task.stream == Stream::collective && op->hasAttr(kDeferred);
      task.bytes = task.isBesideKernels() ? transientBytes(op->getOperands()) : 0;
      // What is made on the host for later is no burden of this task's.
      if (task.isLazy || placeOf(op) == Place::device)
        for (Operation* part : task.ops)
          task.bytes += transientBytes(part->getResults());
    }
    // A deferred collective starts as soon as kernels have made its operand.
    std::vector<bool> followsKernel(tasks_.size());
    for (auto [n, task] : llvm::enumerate(tasks_)) {
      followsKernel[n] = llvm::any_of(task.before, [&](unsigned earlier) {
        return !tasks_[earlier].isLazy || followsKernel[earlier];
      });
      const bool isUrgent =
          task.isDeferred && task.stream == Stream::collective && followsKernel[n];
      task.priority = isUrgent ? -1 : static_cast<int64_t>(n);
    }
  }

  std::vector<StreamTask> inBuckets() && {
    const std::vector<unsigned> leaders = leadersOfBuckets();
    std::vector<unsigned> positions(tasks_.size());
    std::vector<StreamTask> joined;
    for (auto [n, task] : llvm::enumerate(tasks_)) {
      if (leaders[n] == n) {
        positions[n] = joined.size();
        joined.push_back(task);
        joined.back().before.clear();
        joined.back().after.clear();
      }
    }
    for (auto [n, task] : llvm::enumerate(tasks_)) {
      StreamTask& bucket = joined[positions[leaders[n]]];
      for (const unsigned earlier : task.before) {
        bucket.before.push_back(positions[leaders[earlier]]);
        joined[bucket.before.back()].after.push_back(positions[leaders[n]]);
      }
      if (leaders[n] != n) {
        bucket.ops.push_back(task.ops.front());
        bucket.bytes += task.bytes;
        bucket.priority = std::max(bucket.priority, task.priority);
      }
    }
    for (StreamTask& task : joined)
      if (task.stream == Stream::collective)
        task.seconds = times_.secondsOfBucket(task.ops);
    return joined;
  }

private:
  void add(Operation* op, const Scans& scans) {
    const Loop* loop = scans.loopOf(op);
    if (mlir::isa<ScanOp>(op) || (!loop && !mlir::isa<EndScanOp>(op)))
      tasks_.emplace_back().stream = loop ? Stream::compute : streamOf(op);
    tasks_.back().ops.push_back(op);
    tasks_.back().seconds += times_.secondsOf(op) * static_cast<double>(loop ? loop->steps() : 1);
    positions_[op] = tasks_.size() - 1;
  }

  void connect(Operation* first, Operation* second) {
    const auto from = positions_.find(first);
    const auto to = positions_.find(second);
    if (from == positions_.end() || to == positions_.end() || from->second == to->second)
      return;
    tasks_[from->second].after.push_back(to->second);
    tasks_[to->second].before.push_back(from->second);
  }

  /// The later tasks are classified already.
  bool isLazy(const StreamTask& task, bool mayPrepare) const {
    Operation* op = task.ops.front();
    if (task.stream == Stream::none)
      return op->getNumResults() > 0;
    if (task.stream == Stream::toDevice || (mlir::isa<AllGatherOp>(op) && !op->hasAttr(kDeferred)))
      return !llvm::all_of(op->getUsers(), isKept);
    if (task.stream == Stream::toHost)
      return mayPrepare && !llvm::all_of(op->getUsers(), isKept);
    const auto isPrepared = [&](Operation* user) {
      const auto found = positions_.find(user);
      return found != positions_.end() && tasks_[found->second].isBesideKernels() &&
             (task.stream == Stream::compute || tasks_[found->second].isLazy);
    };
    return mayPrepare && mlir::isa<FusionOp>(op) && llvm::all_of(op->getUsers(), isPrepared);
  }

  /// For each task, the one whose bucket it joins. Large tensors travel alone, and do not keep the
  /// small ones around them apart.
  std::vector<unsigned> leadersOfBuckets() const {
    // The longest chain of such collectives that ends in a task. Those of one level do not depend
    // on each other.
    std::vector<int64_t> levels(tasks_.size());
    // In the order in which they are made, or if lazy, needed.
    std::vector<std::pair<unsigned, unsigned>> candidates;
    for (auto [n, task] : llvm::enumerate(tasks_)) {
      for (const unsigned earlier : task.before)
        levels[n] = std::max(levels[n], levels[earlier]);
      if (!mayJoinBucket(task))
        continue;
      ++levels[n];
      candidates.emplace_back(
          task.isLazy && !task.after.empty() ? *llvm::min_element(task.after) : n, n);
    }
    llvm::sort(candidates);

    std::vector<unsigned> leaders(tasks_.size());
    std::iota(leaders.begin(), leaders.end(), 0);
    const int64_t limit = parallelismOf(module_).getBucketBytes();
    // By kind: the bucket that is being filled, and its bytes.
    llvm::DenseMap<std::tuple<mlir::OperationName, mlir::Attribute, Type, int64_t, int>,
                   std::pair<unsigned, int64_t>>
        filling;
    for (const unsigned n : llvm::make_second_range(candidates)) {
      Operation* op = tasks_[n].ops.front();
      const int64_t bytes = exchangedBytes(op);
      if (bytes > limit / 2)
        continue;
      auto& open = filling
                       .try_emplace({op->getName(), op->getPropertiesAsAttribute(),
                                     elementOf(op->getResult(0)), levels[n], tasks_[n].isLazy},
                                    n, 0)
                       .first->second;
      if (bytes > limit - open.second)
        open = {n, 0};
      open.second += bytes;
      leaders[n] = open.first;
    }
    return leaders;
  }

  mlir::ModuleOp module_;
  LaunchTimes times_;
  std::vector<StreamTask> tasks_;
  llvm::DenseMap<Operation*, unsigned> positions_;
};

} // namespace

Stream streamOf(Operation* op) {
  if (mlir::isa<FusionOp>(op))
    return placeOf(op) == Place::host ? Stream::host : Stream::compute;
  if (mlir::isa<TransferOp>(op))
    return placeOf(op) == Place::host ? Stream::toHost : Stream::toDevice;
  return mlir::isa<Collective>(op) ? Stream::collective : Stream::none;
}

std::vector<StreamTask> tasksOf(ArrayRef<Operation*> ops, const Scans& scans,
                                ArrayRef<Precedence> precedences,
                                const llvm::DenseSet<Operation*>& pinned) {
  TaskGraph graph(ops, scans, precedences);
  graph.classify(pinned);
  return std::move(graph).inBuckets();
}

} // namespace ingot::passes
