#include "codegen/stream_order.h"

#include <algorithm>

namespace ingot::codegen {
namespace {

using Buffers = std::vector<format::Buffer>;

auto beginOf(const format::Buffer& buffer) { return std::pair(buffer.space(), buffer.offset()); }
auto endOf(const format::Buffer& buffer) {
  return std::pair(buffer.space(), buffer.offset() + buffer.size());
}

/// The same bytes, in order and each once.
Buffers merged(Buffers buffers) {
  std::ranges::sort(buffers, {}, beginOf);
  Buffers runs;
  for (const format::Buffer& buffer : buffers) {
    if (runs.empty() || endOf(runs.back()) < beginOf(buffer))
      runs.push_back(buffer);
    else if (format::Buffer& run = runs.back(); endOf(run) < endOf(buffer))
      run = {run.space(), run.offset(), endOf(buffer).second - run.offset()};
  }
  return runs;
}

/// Both are merged.
bool overlap(const Buffers& some, const Buffers& others) {
  if (some.size() > others.size())
    return overlap(others, some);
  return std::ranges::any_of(some, [&](const format::Buffer& buffer) {
    const auto next = std::ranges::upper_bound(others, beginOf(buffer), {}, endOf);
    return next != others.end() && beginOf(*next) < endOf(buffer);
  });
}

bool conflict(const Footprint& a, const Footprint& b) {
  return overlap(a.writes, b.reads) || overlap(a.reads, b.writes) || overlap(a.writes, b.writes);
}

} // namespace

void StreamOrder::add(Footprint footprint) {
  footprint = {merged(std::move(footprint.reads)), merged(std::move(footprint.writes))};
  format::CommandT& first = *entry_.commands.at(commands_);
  commands_ = entry_.commands.size();
  for (uint32_t other = 0; other < format::kStreams; ++other) {
    if (other == first.stream)
      continue;
    size_t& awaited = awaited_[first.stream][other];
    for (size_t count = work_[other].size(); count > awaited; --count) {
      if (const Work& work = work_[other][count - 1]; conflict(footprint, work.footprint)) {
        first.after.push_back(work.lastCommand);
        awaited = count;
      }
    }
  }
  work_[first.stream].push_back({std::move(footprint), static_cast<uint32_t>(commands_ - 1)});
}

} // namespace ingot::codegen
