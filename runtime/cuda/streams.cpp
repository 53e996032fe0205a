#include "runtime/cuda/streams.h"

#include "runtime/program/reader.h"
#include "runtime/program/repeats.h"

#include <set>

namespace ingot::cuda {

Streams::Streams(const format::Program& program, CUstream main) : main_(main) {
  for (const format::Entry* entry : items(program.entries())) {
    for (const format::Command* command : items(entry->commands())) {
      if (command->stream() != format::kComputeStream && !sides_.contains(command->stream()))
        sides_.emplace(command->stream(),
                       createStream(/*isUrgent=*/command->stream() == format::kCollectiveStream));
      for (const uint32_t earlier : items(command->after())) {
        if (!ends_.contains(earlier))
          ends_.emplace(earlier, createEvent(CU_EVENT_DISABLE_TIMING));
      }
    }
  }
}

CUstream Streams::streamOf(const format::Command& command) const {
  return command.stream() == format::kComputeStream ? main_ : sides_.at(command.stream());
}

// A wait is for the event's latest record before it, so one event serves every border.
void Streams::order(CUstream before, CUstream after) const {
  driver().eventRecord(border_, before);
  driver().streamWaitEvent(after, border_, CU_EVENT_WAIT_DEFAULT);
}

void Streams::enqueue(const format::Entry& entry, const Enqueue& enqueue) const {
  const auto& commands = items(entry.commands());
  std::set<CUstream> sides;
  std::set<uint32_t> awaited;
  for (const format::Command* command : commands) {
    sides.insert(streamOf(*command));
    awaited.insert(items(command->after()).begin(), items(command->after()).end());
  }
  sides.erase(main_);

  for (CUstream side : sides)
    order(main_, side);
  forEachRun(entry, [&](uint32_t index, uint32_t run) {
    CUstream stream = streamOf(*commands[index]);
    for (const uint32_t earlier : items(commands[index]->after()))
      driver().streamWaitEvent(stream, ends_.at(earlier), CU_EVENT_WAIT_DEFAULT);
    enqueue(*commands[index], run, stream);
    if (awaited.contains(index))
      driver().eventRecord(ends_.at(index), stream);
  });
  for (CUstream side : sides)
    rejoin(side);
}

} // namespace ingot::cuda
