#pragma once

#include <ingot/machine.h>

#include <deque>
#include <functional>
#include <future>
#include <utility>

namespace ingot {

/// Runs tasks on several threads, and hands over their results, or throws their exceptions, in the
/// order that they were added in and on the thread that adds them.
template <class Result> class OrderedTasks {
public:
  /// 0 threads are one for each core.
  OrderedTasks(int threads, std::function<void(Result&&)> onResult)
      : threads_(threads > 0 ? threads : availableCores()), onResult_(std::move(onResult)) {}

  template <class Task> void add(Task&& task) {
    running_.push_back(std::async(threads_ > 1 ? std::launch::async : std::launch::deferred,
                                  std::forward<Task>(task)));
    // One task more than threads keeps the cores busy while the oldest is awaited.
    if (running_.size() > threads_)
      takeOldest();
  }

  void finish() {
    while (!running_.empty())
      takeOldest();
  }

private:
  /// After a failure no later result is handed over.
  void takeOldest() {
    std::deque<std::future<Result>> all = std::exchange(running_, {});
    onResult_(all.front().get());
    all.pop_front();
    running_ = std::move(all);
  }

  size_t threads_;
  std::function<void(Result&&)> onResult_;
  std::deque<std::future<Result>> running_;
};

} // namespace ingot
