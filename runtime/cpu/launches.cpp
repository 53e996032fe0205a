#include "runtime/cpu/launches.h"

#include "runtime/program/reader.h"
#include "runtime/program/repeats.h"

#include <algorithm>
#include <utility>

namespace ingot::cpu {

Kernels::Kernels(const format::Program& program) {
  for (const format::Kernel* kernel : items(program.kernels())) {
    const format::Module& module = *program.modules()->Get(kernel->module_());
    if (module.device() != format::DeviceKind::Cpu) {
      kernels_.push_back(nullptr);
      continue;
    }
    const Library& library = libraries_.try_emplace(&module, module).first->second;
    kernels_.push_back(library.kernel(std::string(text(kernel->name()))));
  }
}

void Launches::add(const format::Command& command, const Kernels& kernels,
                   const Addresses& addressOf, uint32_t run) {
  const auto [known, isNew] = positions_.try_emplace(&command, launches_.size());
  if (isNew)
    prepare(command, kernels, addressOf);
  turns_.push_back({known->second, run});
  taskCounts_.push_back(launches_[known->second].tasks);
}

void Launches::prepare(const format::Command& command, const Kernels& kernels,
                       const Addresses& addressOf) {
  // So that no two threads write one pair of cache lines.
  constexpr size_t kApart = 16;
  Launch& launch = launches_.emplace_back(Launch{&command});
  const auto& calls = items(command.action_as_Launch()->calls());
  for (const format::Call* source : calls) {
    Call& call = launch.calls.emplace_back(Call{kernels[source->kernel()]});
    for (const format::Buffer* argument : items(source->arguments())) {
      if (const format::Window* window = windowOf(command, *argument))
        call.moving.emplace_back(call.arguments.size(), window);
      call.arguments.push_back(addressOf(*argument));
    }
    if (!call.moving.empty())
      moved_.resize(std::max(moved_.size(), pool_.threads() * (call.arguments.size() + kApart)));
  }
  std::vector<uint32_t> dealt(launch.calls.size());
  for (size_t share = 1; share <= pool_.threads(); ++share) {
    uint32_t number = 0;
    for (const format::Call* call : calls) {
      // Rounding each call differently spreads those of one task over the threads.
      const size_t rounding = number % pool_.threads();
      const auto end = static_cast<uint32_t>((call->tasks() * share + rounding) / pool_.threads());
      if (end > dealt[number])
        launch.stretches.push_back({launch.tasks, number, dealt[number]});
      launch.tasks += end - std::exchange(dealt[number++], end);
    }
  }
}

void* const* Launches::argumentsOf(const Call& call, uint32_t run, int thread) {
  if (call.moving.empty())
    return call.arguments.data();
  void** const own = &moved_[moved_.size() / pool_.threads() * thread];
  std::ranges::copy(call.arguments, own);
  for (const auto& [position, window] : call.moving)
    own[position] = static_cast<std::byte*>(own[position]) + displacement(*window, run);
  return own;
}

void Launches::run(size_t first, size_t end, Timelines* timelines) {
  first_ = first;
  end_ = end;
  timelines_ = timelines;
  if (first < end)
    pool_.run(*this);
}

void Launches::runTask(size_t launch, uint32_t task, int thread) noexcept {
  const Turn turn = turns_[first_ + launch];
  const auto& [command, calls, stretches, tasks] = launches_[turn.launch];
  const Stretch& stretch = std::ranges::upper_bound(stretches, task, {}, &Stretch::first)[-1];
  const Call& call = calls[stretch.call];
  const auto work = [&] {
    call.kernel(argumentsOf(call, turn.run, thread), task - stretch.first + stretch.firstOfCall,
                scratch_ + (thread * scratchBytes_));
  };
  if (timelines_)
    timelines_->time(command, stretch.call, thread, work);
  else
    work();
}

} // namespace ingot::cpu
