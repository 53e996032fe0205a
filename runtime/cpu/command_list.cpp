#include "runtime/cpu/command_list.h"

#include "runtime/program/reader.h"
#include "runtime/program/repeats.h"

#include <algorithm>
#include <utility>

namespace ingot::cpu {

CommandList::CommandList(const format::Entry& entry, const Kernels& kernels, const Memory& memory,
                         StageSlot slot, ThreadPool& pool, CollectiveStream& stream)
    : launches_(pool, memory.scratch(), memory.scratchBytes()), stream_(stream) {
  // By command: the exchanges that have ended when it has, if it is one of them.
  std::vector<size_t> ended(items(entry.commands()).size());
  forEachRun(entry, [&](uint32_t position, uint32_t run) {
    const format::Command* command = entry.commands()->Get(position);
    if (const format::Collective* collective = command->action_as_Collective()) {
      exchanges_.push_back(stream.prepare(*collective, slot));
      collectives_.push_back(command);
      ended[position] = exchanges_.size();
      junctions_.push_back({launches_.size(), exchanges_.size(), 0});
      return;
    }
    size_t needed = 0;
    for (const uint32_t earlier : items(command->after()))
      needed = std::max(needed, ended[earlier]);
    if (needed > 0 && run == 0)
      junctions_.push_back({launches_.size(), exchanges_.size(), needed});
    launches_.add(
        *command, kernels,
        [&](const format::Buffer& buffer) { return memory.address(slot(buffer)); }, run);
  });
  junctions_.push_back({launches_.size(), exchanges_.size(), exchanges_.size()});
}

void CommandList::run(Mail& mail, Timelines* timelines) {
  size_t next = 0;
  size_t started = 0;
  // The time goes to the oldest exchange that is unfinished.
  const auto communicate = [&](const auto& work) {
    if (timelines)
      timelines->time(collectives_[started - stream_.unfinished()], 0, /*thread=*/0, work);
    else
      work();
  };
  for (const Junction& junction : junctions_) {
    for (; next < junction.launch && (!mail.advance() || stream_.unfinished() > 0); ++next) {
      if (stream_.unfinished() > 0)
        communicate([&] { stream_.advance(); });
      launches_.run(next, next + 1, timelines);
    }
    launches_.run(std::exchange(next, junction.launch), junction.launch, timelines);
    for (; started < junction.started; ++started)
      communicate([&] { stream_.start(exchanges_[started]); });
    while (stream_.unfinished() > started - junction.needed)
      communicate([&] { stream_.waitForAllBut(stream_.unfinished() - 1); });
  }
}

} // namespace ingot::cpu
