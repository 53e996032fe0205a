#include "runtime/cuda/host_space.h"

#include "runtime/base/refuse.h"
#include "runtime/program/reader.h"

#include <ingot/machine.h>
#include <ingot/types.h>

#include <algorithm>

namespace ingot::cuda {

namespace {

const format::Space& spaceOf(const format::Program& program) {
  return *program.spaces()->Get(format::kHostSpace);
}

PinnedMemory pin(uint64_t bytes, int processes) {
  constexpr std::string_view kWayOut = "offload less, or spread the model over more machines";
  // Pinned pages cannot be swapped out, so the system would sooner kill a process than refuse.
  if (const uint64_t share = availableMemory() / processes; bytes > share)
    refuse("the program offloads {} to the host's memory, but only {} is available{}; {}",
           formatBytes(bytes), formatBytes(share), processes > 1 ? " to each rank" : "", kWayOut);
  return PinnedMemory(bytes + format::kAlignment, fmt::format("what is offloaded; {}", kWayOut));
}

/// The driver does not promise a cache line.
std::byte* alignedStart(const PinnedMemory& memory) {
  return memory.at(-reinterpret_cast<uintptr_t>(memory.at(0)) % format::kAlignment);
}

} // namespace

HostSpace::HostSpace(const format::Program& program, int threads, int processes,
                     bool hasCollectives)
    : kernels_(program), memory_(pin(arenaBytes(spaceOf(program), threads), processes)),
      space_(alignedStart(memory_) + (threads * spaceOf(program).scratch_bytes())), pool_(threads),
      launches_(pool_, alignedStart(memory_), spaceOf(program).scratch_bytes()),
      thread_(hasCollectives ? std::make_unique<HostThread>() : nullptr) {
  std::fill_n(space_, spaceOf(program).state_bytes(), std::byte{0});
  for (const format::Entry* entry : items(program.entries())) {
    for (const format::Command* command : items(entry->commands())) {
      if (command->device() != format::DeviceKind::Cpu)
        continue;
      Node& node = nodes_[command->action_as_Launch()];
      node = {&launches_, launches_.size(), {run, &node, thread_.get()}};
      launches_.add(*command, kernels_,
                    [&](const format::Buffer& buffer) { return address(buffer); });
    }
  }
}

void HostSpace::enqueue(const format::Copy& copy, const Arena& arena, CUstream stream) const {
  for (const format::Transfer* transfer : items(copy.transfers())) {
    const format::Buffer& from = transfer->from();
    const format::Buffer& to = transfer->to();
    if (to.space() == format::kHostSpace)
      driver().memcpyDtoHAsync(address(to), arena.address(from), to.size(), stream);
    else
      driver().memcpyHtoDAsync(arena.address(to), address(from), to.size(), stream);
  }
}

void HostSpace::enqueue(const format::Launch& launch, CUstream stream) const {
  const HostThread::Work& work = nodes_.at(&launch).work;
  if (thread_)
    thread_->enqueue(work, stream);
  else
    driver().launchHostFunc(stream, work.function, work.data);
}

// This may be on a thread of the driver's, which forbids any call of it from here.
void HostSpace::run(void* node) noexcept {
  const Node& own = *static_cast<const Node*>(node);
  own.launches->run(own.index, own.index + 1);
}

} // namespace ingot::cuda
