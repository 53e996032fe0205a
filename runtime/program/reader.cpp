#include "runtime/program/reader.h"

#include "runtime/base/refuse.h"
#include "runtime/ranks/job.h"

#include <ingot/machine.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <ranges>

namespace ingot {

Program packed(const format::ProgramT& program) {
  flatbuffers::FlatBufferBuilder builder;
  format::FinishProgramBuffer(builder, format::Program::Pack(builder, &program));
  return Program({builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize()});
}

TensorInfo describe(const format::Tensor& tensor) {
  return {std::string(text(tensor.name())), dtypeOf(tensor.element()), shapeOf(tensor.shape())};
}

int capabilityOf(const format::Module& module) {
  constexpr std::string_view kPrefix = "sm_";
  const std::string_view arch = text(module.arch());
  int capability = 0;
  if (arch.starts_with(kPrefix))
    std::from_chars(arch.data() + kPrefix.size(), arch.data() + arch.size(), capability);
  return capability;
}

const format::State* findState(const format::Program& program, std::string_view name) {
  const auto& states = items(program.states());
  const auto nameAt = [&](uint32_t index) { return text(states[index]->tensor()->name()); };
  const uint32_t index =
      *std::ranges::lower_bound(std::views::iota(0U, states.size()), name, {}, nameAt);
  return index < states.size() && nameAt(index) == name ? states[index] : nullptr;
}

const format::State* findState(const format::Program& program, const NamedStates* list,
                               std::string_view name) {
  for (const format::NamedState* named : items(list)) {
    if (text(named->name()) == name)
      return program.states()->Get(named->state());
  }
  return nullptr;
}

const format::State* findReport(const format::Program& program, const format::Step& step,
                                format::Purpose purpose) {
  for (const format::NamedState* named : items(step.reports())) {
    if (const format::State* state = program.states()->Get(named->state());
        state->purpose() == purpose)
      return state;
  }
  return nullptr;
}

uint32_t stepIndex(const format::Program& program, std::string_view name) {
  const auto& steps = items(program.steps());
  if (steps.size() == 0)
    refuse("the program is forward-only; call Graph::minimize before compiling to train it, and "
           "leave out "
           "CompileOptions::forwardOnly");
  for (uint32_t index = 0; index < steps.size(); ++index) {
    if (name.empty() || text(steps[index]->name()) == name)
      return index;
  }
  std::string known;
  for (const format::Step* step : steps) {
    known += fmt::format("{}'{}'", known.empty() ? "" : ", ", text(step->name()));
    for (const format::StepShape* shape : items(step->shapes())) {
      if (text(shape->name()) == name)
        refuse("'{}' is a further shape of the step '{}', and this takes only a step's first shape",
               name, text(step->name()));
    }
  }
  refuse("the program has no step '{}'; it has {}", name, known);
}

int findEntry(const NamedEntries* list, std::string_view name) {
  for (const format::NamedEntry* named : items(list)) {
    if (text(named->name()) == name)
      return static_cast<int>(named->entry());
  }
  return -1;
}

int functionEntry(const format::Program& program, std::string_view name) {
  if (const int entry = findEntry(program.functions(), name); entry >= 0)
    return entry;
  std::string known;
  for (const format::NamedEntry* named : items(program.functions()))
    known += fmt::format("{}'{}'", known.empty() ? "" : ", ", text(named->name()));
  refuse("the program has no function '{}'; it has {}", name, known.empty() ? "none" : known);
}

int evaluationEntry(const format::Program& program, std::string_view name) {
  if (const int entry = findEntry(program.evaluations(), name); entry >= 0)
    return entry;
  if (items(program.steps()).size() == 0 && items(program.evaluations()).size() > 0) {
    if (!name.empty())
      refuse("the program has no step '{}' to evaluate", name);
    return static_cast<int>(program.evaluations()->Get(0)->entry());
  }
  const format::Step& step = *items(program.steps())[stepIndex(program, name)];
  if (step.evaluate() < 0)
    refuse("the step '{}' was compiled without an evaluation", text(step.name()));
  return step.evaluate();
}

int microBatchesPerRank(const format::Program& program, int microBatches) {
  if (microBatches < 1)
    refuse("a step needs at least one micro-batch, not {}", microBatches);
  const auto ranks = static_cast<int>(dataRanksOf(program).size());
  if (microBatches % ranks != 0)
    refuse("cannot share {0} micro-batches among {1} data-parallel ranks; accumulate a multiple of "
           "{1}",
           microBatches, ranks);
  return microBatches / ranks;
}

int threadCount(const format::Program& program, int requested) {
  if (requested < 0 || requested > kMaxThreads)
    refuse("cannot use {} threads; give 1 to {}, or 0 for one on each core", requested,
           kMaxThreads);
  if (requested > 0)
    return requested;
  const auto ranks = static_cast<int>(program.ranks());
  const int rivals = ranks > 1 && ranks == Job::expectedSize() ? Job::get().neighbours().rivals : 1;
  return std::max(availableCores() / rivals, 1);
}

} // namespace ingot
