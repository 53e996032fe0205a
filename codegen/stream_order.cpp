#include "codegen/stream_order.h"

#include <algorithm>

namespace ingot::codegen {
namespace {

bool overlap(const std::vector<format::Buffer>& some, const std::vector<format::Buffer>& others) {
  return std::ranges::any_of(some, [&](const format::Buffer& a) {
    return std::ranges::any_of(others, [&](const format::Buffer& b) {
      return a.space() == b.space() && a.offset() < b.offset() + b.size() &&
             b.offset() < a.offset() + a.size();
    });
  });
}

bool conflict(const Footprint& a, const Footprint& b) {
  return overlap(a.writes, b.reads) || overlap(a.reads, b.writes) || overlap(a.writes, b.writes);
}

} // namespace

void StreamOrder::add(Footprint footprint) {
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
