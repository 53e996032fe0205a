#include "runtime/cpu/command_list.h"

#include "runtime/program/reader.h"

#include <algorithm>
#include <utility>

namespace ingot::cpu {

CommandList::CommandList(const format::Entry& entry, const Kernels& kernels, const Memory& memory,
                         ThreadPool& pool, CollectiveStream& stream)
    : launches_(pool, memory.scratch(), memory.scratchBytes()), stream_(stream) {
  // By command: the exchanges that have ended when it has, if it is one of them.
  std::vector<size_t> ended;
  for (const format::Command* command : items(entry.commands())) {
    if (const format::Collective* collective = command->action_as_Collective()) {
      exchanges_.push_back(stream.prepare(*collective));
      ended.push_back(exchanges_.size());
      junctions_.push_back({launches_.size(), exchanges_.size(), 0});
      continue;
    }
    size_t needed = 0;
    for (const uint32_t earlier : items(command->after()))
      needed = std::max(needed, ended[earlier]);
    if (needed > 0)
      junctions_.push_back({launches_.size(), exchanges_.size(), needed});
    ended.push_back(0);
    launches_.add(*command->action_as_Launch(), kernels,
                  [&](const format::Buffer& buffer) { return memory.address(buffer); });
  }
  junctions_.push_back({launches_.size(), exchanges_.size(), exchanges_.size()});
}

void CommandList::run() {
  size_t next = 0;
  size_t started = 0;
  for (const Junction& junction : junctions_) {
    for (; next < junction.launch && !stream_.advance(); ++next)
      launches_.run(next, next + 1);
    launches_.run(std::exchange(next, junction.launch), junction.launch);
    for (; started < junction.started; ++started)
      stream_.start(exchanges_[started]);
    stream_.waitForAllBut(started - junction.needed);
  }
}

} // namespace ingot::cpu
