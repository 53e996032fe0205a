#include "runtime/executor/single_launches.h"

#include "runtime/program/reader.h"

#include <fmt/core.h>

#include <utility>

namespace ingot {

namespace {

std::string nameOf(std::string_view entry, int64_t launch) {
  return fmt::format("{}#{}", entry, launch);
}

void split(format::ProgramT& program) {
  const size_t entries = program.entries.size();
  for (size_t i = 0; i < entries; ++i) {
    format::EntryT& entry = *program.entries[i];
    entry.checks.clear();
    entry.repeats.clear();
    for (std::unique_ptr<format::CommandT>& command : std::exchange(entry.commands, {})) {
      if (const std::string name = nameOf(entry.name, command->launch);
          program.entries.back()->name != name)
        program.entries.emplace_back(std::make_unique<format::EntryT>())->name = name;
      command->after.clear();
      command->windows.clear();
      program.entries.back()->commands.push_back(std::move(command));
    }
  }
}

/// cuDNN divides the softmax's statistics otherwise than the interpreter, which checks each alone.
void takeOwnAttention(format::EntryT& entry) {
  for (std::unique_ptr<format::CommandT>& command : std::exchange(entry.commands, {})) {
    format::AttentionT* attention = command->action.AsAttention();
    if (!attention) {
      entry.commands.push_back(std::move(command));
      continue;
    }
    for (std::unique_ptr<format::CallT>& call : std::exchange(attention->fallback, {})) {
      format::LaunchT launch;
      launch.calls.push_back(std::move(call));
      entry.commands.emplace_back(std::make_unique<format::CommandT>(*command))
          ->action.Set(std::move(launch));
    }
  }
}

} // namespace

Program splitIntoLaunches(const Program& program) {
  format::ProgramT tables;
  rootOf(program).UnPackTo(&tables);
  split(tables);
  return packed(tables);
}

Program isolateKernels(const Program& program) {
  format::ProgramT tables;
  rootOf(program).UnPackTo(&tables);
  for (const std::unique_ptr<format::EntryT>& entry : tables.entries) {
    takeOwnAttention(*entry);
    std::erase_if(entry->commands, [](const std::unique_ptr<format::CommandT>& command) {
      return command->action.type == format::Action::Collective;
    });
  }
  split(tables);
  for (const std::unique_ptr<format::StateT>& state : tables.states) {
    state->partition.reset();
    state->copy = state->step = -1;
  }
  tables.steps.clear();
  tables.ranks = 1;
  tables.data_ranks.reset();
  tables.initialize = tables.random_stream = tables.micro_batches = tables.rank = -1;
  return packed(tables);
}

SingleLaunches::SingleLaunches(const Executor& executor) : executor_(executor) {
  int index = 0;
  for (const format::Entry* entry : items(executor.program().entries()))
    entries_[text(entry->name())] = index++;
}

void SingleLaunches::run(std::string_view entry, int64_t launch, const Settings& settings) const {
  const std::unique_ptr<PreparedRoutine> routine =
      executor_.device().prepare({.passes = {entries_.at(nameOf(entry, launch)), -1}});
  const Batch nothing;
  routine->stage({&nothing, 1});
  routine->start(settings);
  routine->finish({});
}

std::string SingleLaunches::kernelThatUses(std::string_view entry, int64_t launch,
                                           const format::Buffer& buffer) const {
  const format::Program& program = executor_.program();
  for (const format::Command* command :
       items(program.entries()->Get(entries_.at(nameOf(entry, launch)))->commands())) {
    const format::Launch* kernels = command->action_as_Launch();
    for (const format::Call* call : items(kernels ? kernels->calls() : nullptr)) {
      for (const format::Buffer* argument : items(call->arguments())) {
        if (argument->space() == buffer.space() && argument->offset() == buffer.offset())
          return std::string(text(program.kernels()->Get(call->kernel())->name()));
      }
    }
  }
  return {};
}

} // namespace ingot
