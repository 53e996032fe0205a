#include "tests/simulated_gpu/driver/schedule.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace ingot::sim {

void Clock::tick(size_t stream) {
  counts_.resize(std::max(counts_.size(), stream + 1));
  ++counts_[stream];
}

void Clock::merge(const Clock& other) {
  counts_.resize(std::max(counts_.size(), other.counts_.size()));
  for (size_t stream = 0; stream < counts_.size(); ++stream)
    counts_[stream] = std::max(counts_[stream], other[stream]);
}

bool Clock::covers(const Clock& other) const {
  for (size_t stream = 0; stream < other.counts_.size(); ++stream)
    if ((*this)[stream] < other[stream])
      return false;
  return true;
}

void Schedule::enqueue(size_t stream, Clock& position, Task task) {
  queues_.resize(std::max(queues_.size(), stream + 1));
  queues_[stream].push_back({enqueued_++, position, std::make_shared<Task>(std::move(task))});
  position.tick(stream);
  end_.tick(stream);
}

void Schedule::step(const Clock& goal, bool overtaking) {
  const bool takesOldest = std::exchange(isStalled_, false);
  std::optional<size_t> chosen;
  for (size_t stream = 0; stream < queues_.size(); ++stream) {
    const std::deque<Entry>& queue = queues_[stream];
    const bool wanted = takesOldest || overtaking || done_[stream] < goal[stream];
    if (wanted && !queue.empty() && done_.covers(queue.front().after) &&
        (!chosen || (queue.front().number < queues_[*chosen].front().number) == takesOldest))
      chosen = stream;
  }
  const std::shared_ptr<const Task> task = queues_[chosen.value()].front().task;
  const auto retire = [&] {
    queues_[*chosen].pop_front();
    done_.tick(*chosen);
  };
  try {
    (*task)();
  } catch (const Unfinished&) {
    isStalled_ = !takesOldest;
    throw;
  } catch (...) {
    retire();
    throw;
  }
  retire();
}

} // namespace ingot::sim
