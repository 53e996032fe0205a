#include "passes/schedule/list_scheduler.h"

#include "passes/schedule/deadlines.h"

#include <deque>
#include <set>

namespace ingot::passes {

using namespace ingot::ir;

namespace {

/// The typical tasks that a window holds.
constexpr int64_t kWindowTasks = 2;
/// A kernel that fills a wait is at most this many places from the one that waits.
constexpr int64_t kLookahead = 16;
constexpr unsigned kNoTask = ~0U;

/// Bounds the bytes in flight. A task counts as no more than a typical one, so that a huge
/// embedding neither widens the window nor fills it.
struct Window {
  /// Half of all bytes are in tasks up to the typical size.
  void fit(std::vector<int64_t> sizes) {
    llvm::sort(sizes);
    int64_t rest = llvm::sum_of(sizes) / 2;
    for (size_t n = 0; n < sizes.size() && rest > 0; rest -= sizes[n++])
      typical = sizes[n];
  }
  int64_t shareOf(const StreamTask& task) const { return std::min(task.bytes, typical); }
  int64_t room() const { return (kWindowTasks * typical) - load; }

  int64_t typical = 0;
  int64_t load = 0;
};

/// A task is *started* when it takes its place in the order, and has *landed* once later ones may
/// count on its end.
class ListScheduler {
public:
  /// Without `starts`, from `latestStarts`, nothing overlaps.
  ListScheduler(ArrayRef<StreamTask> tasks, std::vector<double> starts)
      : tasks_(tasks), starts_(std::move(starts)), states_(tasks.size()) {
    llvm::SmallDenseMap<Window*, std::vector<int64_t>> sizes;
    for (auto [task, state] : llvm::zip(tasks, states_)) {
      state.missing = task.before.size();
      if (task.isBesideKernels())
        sizes[&windowOf(task)].push_back(task.bytes);
    }
    for (auto& [window, own] : sizes)
      window->fit(std::move(own));

    const auto all = llvm::seq<unsigned>(tasks.size());
    for (const unsigned n : all)
      if (tasks[n].before.empty())
        becomeReady(n);
    while (!ready_.empty() || landOldest())
      if (!ready_.empty())
        take(ready_.extract(ready_.begin()).value().second);
    for (const unsigned n : all)
      start(n);
    for (const unsigned n : all)
      land(n);
    closeSpans();
  }

  std::vector<unsigned> order;
  /// Each task beside the kernels, with the last launched one that it may run beside.
  std::vector<std::pair<unsigned, unsigned>> spans;

private:
  struct State {
    size_t missing = 0;
    /// In `order`.
    unsigned position = kNoTask;
    bool hasLanded = false;
    double end = 0;
    /// The latest deferred task that it needs, directly or through lazy ones.
    unsigned awaited = kNoTask;
    /// The kernels that wait for it to land.
    SmallVector<unsigned, 1> parked;
  };
  struct Lane {
    double free = 0;
    Window lazyWindow, window;
    /// The lazy tasks that could start, by their latest starts.
    std::set<std::pair<double, unsigned>> lazy;
    /// The others that have started, and not landed.
    std::deque<unsigned> flying;
  };

  bool overlaps() const { return !starts_.empty(); }
  bool hasStarted(unsigned n) const { return states_[n].position != kNoTask; }
  bool isFlying(unsigned n) const { return n != kNoTask && !states_[n].hasLanded; }
  Lane& laneOf(const StreamTask& task) { return lanes_.at(static_cast<size_t>(task.stream)); }
  Window& windowOf(const StreamTask& task) {
    return task.isLazy ? laneOf(task).lazyWindow : laneOf(task).window;
  }

  /// A lazy task that could start is as good as started to its users, which start it if need be.
  void becomeReady(unsigned n) {
    const StreamTask& task = tasks_[n];
    unsigned& awaited = states_[n].awaited;
    for (const unsigned earlier : task.before) {
      const unsigned other = tasks_[earlier].isLazy       ? states_[earlier].awaited
                             : tasks_[earlier].isDeferred ? earlier
                                                          : kNoTask;
      if (isFlying(other) &&
          (awaited == kNoTask || states_[other].position > states_[awaited].position))
        awaited = other;
    }
    if (!task.isLazy) {
      ready_.emplace(task.priority, n);
      return;
    }
    if (task.isBesideKernels() && overlaps())
      laneOf(task).lazy.emplace(starts_[n], n);
    release(n);
  }

  void release(unsigned n) {
    for (const unsigned later : tasks_[n].after)
      if (--states_[later].missing == 0)
        becomeReady(later);
  }

  void take(unsigned n) {
    const StreamTask& task = tasks_[n];
    if (task.stream == Stream::compute) {
      if (const unsigned awaited = states_[n].awaited; isFlying(awaited)) {
        states_[awaited].parked.push_back(n);
        return;
      }
      for (const unsigned earlier : task.before)
        start(earlier);
      if (overlaps())
        fillWait(n);
      runKernel(n);
      return;
    }
    start(n);
    if (task.isBesideKernels()) {
      Lane& lane = laneOf(task);
      lane.flying.push_back(n);
      while (!lane.flying.empty() && (!overlaps() || lane.window.room() < 0))
        land(lane.flying.front());
      closeSpans();
    }
    release(n);
  }

  void start(unsigned n) {
    if (hasStarted(n))
      return;
    const StreamTask& task = tasks_[n];
    double begin = 0;
    for (const unsigned earlier : task.before) {
      start(earlier);
      begin = std::max(begin, states_[earlier].end);
    }
    states_[n].position = order.size();
    order.push_back(n);
    states_[n].end = begin;
    if (task.stream == Stream::none)
      return;
    Lane& lane = laneOf(task);
    lane.free = states_[n].end = std::max({begin, now_, lane.free}) + allowedSeconds(task);
    lastLaunched_ = n;
    if (task.isBesideKernels())
      windowOf(task).load += windowOf(task).shareOf(task);
    else
      now_ = lane.free;
  }

  /// What it needs has then ended too, and so has all that is before it on its stream.
  void land(unsigned n) {
    const StreamTask& task = tasks_[n];
    State& state = states_[n];
    if (task.stream == Stream::compute || std::exchange(state.hasLanded, true))
      return;
    for (const unsigned earlier : task.before)
      land(earlier);
    if (!task.isBesideKernels())
      return;
    for (auto& flying = laneOf(task).flying;
         !flying.empty() && states_[flying.front()].position <= state.position;) {
      const unsigned oldest = flying.front();
      flying.pop_front();
      land(oldest);
    }
    now_ = std::max(now_, state.end);
    windowOf(task).load -= windowOf(task).shareOf(task);
    landed_.push_back(n);
    for (const unsigned kernel : state.parked)
      ready_.emplace(tasks_[kernel].priority, kernel);
  }

  void closeSpans() {
    for (const unsigned n : std::exchange(landed_, {}))
      spans.emplace_back(n, lastLaunched_);
  }

  /// For when nothing else can be done. Returns whether any task was in flight.
  bool landOldest() {
    unsigned oldest = kNoTask;
    for (const Lane& lane : lanes_)
      if (!lane.flying.empty() &&
          (oldest == kNoTask || states_[lane.flying.front()].end < states_[oldest].end))
        oldest = lane.flying.front();
    if (oldest != kNoTask)
      land(oldest);
    return oldest != kNoTask;
  }

  void runKernel(unsigned n) {
    for (const unsigned earlier : tasks_[n].before) {
      start(earlier);
      land(earlier);
    }
    if (overlaps())
      prefetch(starts_[n] + tasks_[n].seconds);
    closeSpans();
    start(n);
    // Networks and hosts may be far slower than the usual ones, so their latest task flies on.
    for (Lane& lane : lanes_)
      while (!lane.flying.empty() && states_[lane.flying.front()].end <= now_ &&
             (lane.flying.size() > 1 || !tasks_[lane.flying.front()].isDeferred))
        land(lane.flying.front());
    closeSpans();
    release(n);
  }

  /// Starts the lazy tasks for which `time` would be too late, as far as the windows allow.
  void prefetch(double time) {
    for (Lane& lane : lanes_) {
      for (; !lane.lazy.empty(); lane.lazy.erase(lane.lazy.begin())) {
        const auto [latest, n] = *lane.lazy.begin();
        if (!hasStarted(n) &&
            (latest >= time || lane.lazyWindow.shareOf(tasks_[n]) > lane.lazyWindow.room()))
          break;
        start(n);
      }
    }
  }

  /// The kernels that run early may take as many bytes as what is waited for.
  void fillWait(unsigned waiting) {
    double arrival = 0;
    int64_t room = 0;
    for (const unsigned earlier : tasks_[waiting].before) {
      arrival = std::max(arrival, states_[earlier].end);
      if (states_[earlier].end > now_)
        room = std::max(room, tasks_[earlier].bytes);
    }
    const auto isThere = [&](unsigned n) {
      return hasStarted(n) ? states_[n].end <= now_ : tasks_[n].stream == Stream::none;
    };
    const int64_t last = tasks_[waiting].priority + kLookahead;
    for (auto next = ready_.begin();
         now_ < arrival && next != ready_.end() && next->first <= last;) {
      const auto entry = *next;
      const StreamTask& task = tasks_[entry.second];
      if (task.stream == Stream::compute && task.bytes <= room &&
          !isFlying(states_[entry.second].awaited) && llvm::all_of(task.before, isThere)) {
        room -= task.bytes;
        ready_.erase(next);
        runKernel(entry.second);
      }
      next = ready_.upper_bound(entry);
    }
  }

  ArrayRef<StreamTask> tasks_;
  std::vector<double> starts_;
  std::vector<State> states_;
  std::array<Lane, kStreamCount> lanes_;
  /// The tasks that could start and are not lazy, by priority.
  std::set<std::pair<int64_t, unsigned>> ready_;
  /// The time of the compute stream.
  double now_ = 0;
  unsigned lastLaunched_ = kNoTask;
  /// Those that are not in `spans` yet.
  std::vector<unsigned> landed_;
};

} // namespace

void overlapStreams(ArrayRef<Operation*> ops, const Scans& scans, ArrayRef<Precedence> precedences,
                    const llvm::DenseSet<Operation*>& pinned, Overlap& overlap) {
  if (llvm::all_of(ops, [](Operation* op) { return streamOf(op) <= Stream::compute; }))
    return;
  const std::vector<StreamTask> tasks = tasksOf(ops, scans, precedences, pinned);
  ListScheduler schedule(tasks, {});
  if (!ops.front()->getParentOfType<mlir::ModuleOp>()->hasAttr(kUnoverlapped))
    schedule = ListScheduler(tasks, latestStarts(tasks, schedule.order));

  Operation* end = ops.back()->getNextNode();
  for (const unsigned n : schedule.order) {
    for (Operation* op : tasks[n].ops) {
      op->moveBefore(end);
      if (tasks[n].stream == Stream::collective)
        overlap.buckets[op] = tasks[n].ops.front();
    }
  }
  const auto isLaunched = [](Operation* op) { return streamOf(op) != Stream::none; };
  for (const auto [n, last] : schedule.spans) {
    // A loop ends with ops that are not launched, and may have no others.
    const auto found = llvm::find_if(llvm::reverse(tasks[last].ops), isLaunched);
    for (Operation* op : tasks[n].ops)
      overlap.spans.emplace_back(op, found == tasks[last].ops.rend() ? op : *found);
  }
}

} // namespace ingot::passes
