#include "passes/schedule/deadlines.h"

#include <cmath>

namespace ingot::passes {
namespace {

/// Moves the lazy tasks of a stream earlier until no two of its tasks overlap.
void shareStream(llvm::ArrayRef<StreamTask> tasks, llvm::ArrayRef<unsigned> order, Stream stream,
                 std::vector<double>& starts) {
  // The others cannot start sooner, so a lazy task goes before any that it would wait for.
  std::vector<std::pair<double, unsigned>> turns;
  double free = 0;
  for (const unsigned n : order) {
    if (tasks[n].stream != stream)
      continue;
    if (!tasks[n].isLazy)
      free = std::max(free, starts[n]) + allowedSeconds(tasks[n]);
    turns.emplace_back(tasks[n].isLazy ? starts[n] : free, n);
  }
  llvm::sort(turns);
  double next = HUGE_VAL;
  for (const unsigned n : llvm::make_second_range(llvm::reverse(turns))) {
    next = std::min(starts[n], next - allowedSeconds(tasks[n]));
    if (tasks[n].isLazy)
      starts[n] = next;
  }
}

} // namespace

std::vector<double> latestStarts(llvm::ArrayRef<StreamTask> tasks, llvm::ArrayRef<unsigned> order) {
  std::vector<double> starts(tasks.size());
  double now = 0;
  for (const unsigned n : order) {
    starts[n] = now;
    now += tasks[n].stream == Stream::compute ? tasks[n].seconds : 0;
  }
  // A weight may pass through them all, from the last to the first.
  for (const Stream stream : {Stream::collective, Stream::toDevice, Stream::host, Stream::toHost}) {
    for (const unsigned n : llvm::reverse(order))
      if (tasks[n].isLazy)
        for (const unsigned later : tasks[n].after)
          starts[n] = std::min(starts[n], starts[later] - allowedSeconds(tasks[n]));
    shareStream(tasks, order, stream, starts);
  }
  return starts;
}

} // namespace ingot::passes
