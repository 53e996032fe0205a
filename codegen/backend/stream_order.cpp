#include "codegen/backend/stream_order.h"

#include <algorithm>

namespace ingot::codegen {
namespace {

auto beginOf(const format::Buffer& buffer) { return std::pair(buffer.space(), buffer.offset()); }
auto endOf(const format::Buffer& buffer) {
  return std::pair(buffer.space(), buffer.offset() + buffer.size());
}

} // namespace

void StreamOrder::Touches::add(const std::vector<format::Buffer>& buffers, size_t work) {
  for (const format::Buffer& buffer : buffers) {
    const size_t beyond = std::prev(from_.upper_bound(endOf(buffer)))->second;
    const auto end = from_.emplace(endOf(buffer), beyond).first;
    from_.erase(from_.lower_bound(beginOf(buffer)), end);
    from_.emplace_hint(end, beginOf(buffer), work);
  }
}

size_t StreamOrder::Touches::latestOf(const std::vector<format::Buffer>& buffers) const {
  size_t latest = 0;
  for (const format::Buffer& buffer : buffers)
    for (auto run = std::prev(from_.upper_bound(beginOf(buffer)));
         run != from_.end() && run->first < endOf(buffer); ++run)
      latest = std::max(latest, run->second);
  return latest;
}

void StreamOrder::add(const Footprint& footprint) {
  format::CommandT& first = *entry_.commands.at(commands_);
  commands_ = entry_.commands.size();
  for (uint32_t other = 0; other < format::kStreams; ++other) {
    const auto& [reads, writes, lastCommands] = streams_[other];
    size_t& awaited = awaited_[first.stream][other];
    if (other == first.stream || awaited == lastCommands.size())
      continue;
    const size_t needed =
        std::max({reads.latestOf(footprint.writes), writes.latestOf(footprint.reads),
                  writes.latestOf(footprint.writes)});
    if (needed > awaited) {
      first.after.push_back(lastCommands[needed - 1]);
      awaited = needed;
    }
  }
  Stream& own = streams_[first.stream];
  own.lastCommands.push_back(commands_ - 1);
  own.reads.add(footprint.reads, own.lastCommands.size());
  own.writes.add(footprint.writes, own.lastCommands.size());
}

} // namespace ingot::codegen
