// Work that streams have accepted and not yet done.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

namespace ingot::sim {

/// A vector clock: how many tasks of each stream come before some point.
class Clock {
public:
  uint64_t operator[](size_t stream) const { return stream < counts_.size() ? counts_[stream] : 0; }
  void tick(size_t stream);
  void merge(const Clock& other);
  bool covers(const Clock& other) const;

private:
  std::vector<uint64_t> counts_;
};

using Task = std::function<void()>;

/// Thrown by a task that cannot end yet. It stays the next of its stream.
struct Unfinished {};

/// The order is as unkind as events allow. Nothing runs until the host waits for it, which exposes
/// a host that touches a buffer too soon. Then the newest task that may run goes first, which
/// exposes a stream that fails to wait for another. While that task waits for another process, the
/// oldest one gets every other turn, as on a GPU that can promise only the order of submission.
class Schedule {
public:
  /// The task follows all that `position` covers, and `position` moves past it.
  void enqueue(size_t stream, Clock& position, Task task);

  const Clock& end() const { return end_; }
  bool reached(const Clock& goal) const { return done_.covers(goal); }

  /// Runs one task on the way to a goal that has not been reached. With `overtaking` it may be a
  /// newer one that the goal does not need.
  void step(const Clock& goal, bool overtaking);

private:
  struct Entry {
    uint64_t number;
    Clock after;
    /// A graph is a schedule, and is copied at each launch.
    std::shared_ptr<const Task> task;
  };

  std::vector<std::deque<Entry>> queues_;
  Clock done_;
  Clock end_;
  uint64_t enqueued_ = 0;
  bool isStalled_ = false;
};

} // namespace ingot::sim
