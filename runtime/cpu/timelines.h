#pragma once

#include "runtime/profile/span.h"

#include <vector>

namespace ingot::cpu {

/// What each thread has worked on. Threads write to their own without a lock.
class Timelines {
public:
  explicit Timelines(int threads) : lines_(threads) {}

  /// Runs `work` as a part of one call. Tasks that follow each other closely make one span.
  template <class Work>
  void time(const format::Command* command, uint32_t call, uint32_t thread, const Work& work) {
    const int64_t start = nowInNanoseconds();
    work();
    const int64_t end = nowInNanoseconds();
    std::vector<Span>& spans = lines_[thread].spans;
    if (!spans.empty() && spans.back().command == command && spans.back().call == call &&
        start - spans.back().end < kClosely)
      spans.back().end = end;
    else
      spans.push_back({command, call, thread, start, end});
  }

  /// All threads' spans, which are then forgotten.
  std::vector<Span> take() {
    std::vector<Span> all;
    for (Line& line : lines_) {
      all.insert(all.end(), line.spans.begin(), line.spans.end());
      line.spans.clear();
    }
    return all;
  }

private:
  /// Tasks with a gap of fewer nanoseconds join one span. Fetching a task takes less.
  static constexpr int64_t kClosely = 1000;

  /// Each thread's list has two cache lines to itself, because CPUs fetch them in pairs.
  struct alignas(128) Line {
    std::vector<Span> spans;
  };

  std::vector<Line> lines_;
};

} // namespace ingot::cpu
