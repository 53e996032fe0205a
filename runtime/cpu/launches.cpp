#include "runtime/cpu/launches.h"

#include "runtime/program/reader.h"

#include <algorithm>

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
  std::vector<Call>& calls = launches_.emplace_back();
  uint32_t tasks = 0;
  for (const format::Call* call : items(command.action_as_Launch()->calls())) {
    calls.push_back({.kernel = kernels[call->kernel()], .firstTask = tasks});
    for (const format::Buffer* argument : items(call->arguments()))
      calls.back().arguments.push_back(addressOf(*argument));
    tasks += call->tasks();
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
  const std::vector<Call>& calls = launches_[first_ + launch];
  const auto call = std::ranges::upper_bound(calls, task, {}, &Call::firstTask) - 1;
  const auto work = [&] {
    call->kernel(call->arguments.data(), task - call->firstTask,
                 scratch_ + (thread * scratchBytes_));
  };
  if (timelines_)
    timelines_->time(commands_[first_ + launch], call - calls.begin(), thread, work);
  else
    work();
}

} // namespace ingot::cpu
