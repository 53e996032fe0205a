#include "runtime/cpu/launches.h"

#include "runtime/program/reader.h"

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
                   const Addresses& addressOf) {
  Launch& launch = launches_.emplace_back();
  const auto& calls = items(command.action_as_Launch()->calls());
  for (const format::Call* call : calls) {
    launch.calls.push_back({.kernel = kernels[call->kernel()]});
    for (const format::Buffer* argument : items(call->arguments()))
      launch.calls.back().arguments.push_back(addressOf(*argument));
  }
  uint32_t tasks = 0;
  std::vector<uint32_t> dealt(launch.calls.size());
  for (size_t share = 1; share <= pool_.threads(); ++share) {
    uint32_t number = 0;
    for (const format::Call* call : calls) {
      // Rounding each call differently spreads those of one task over the threads.
      const size_t rounding = number % pool_.threads();
      const auto end = static_cast<uint32_t>((call->tasks() * share + rounding) / pool_.threads());
      if (end > dealt[number])
        launch.stretches.push_back({tasks, number, dealt[number]});
      tasks += end - std::exchange(dealt[number++], end);
    }
  }
  commands_.push_back(&command);
  taskCounts_.push_back(tasks);
}

void Launches::run(size_t first, size_t end, Timelines* timelines) {
  first_ = first;
  end_ = end;
  timelines_ = timelines;
  if (first < end)
    pool_.run(*this);
}

void Launches::runTask(size_t launch, uint32_t task, int thread) noexcept {
  const auto& [calls, stretches] = launches_[first_ + launch];
  const Stretch& stretch = std::ranges::upper_bound(stretches, task, {}, &Stretch::first)[-1];
  const Call& call = calls[stretch.call];
  const auto work = [&] {
    call.kernel(call.arguments.data(), task - stretch.first + stretch.firstOfCall,
                scratch_ + (thread * scratchBytes_));
  };
  if (timelines_)
    timelines_->time(commands_[first_ + launch], stretch.call, thread, work);
  else
    work();
}

} // namespace ingot::cpu
