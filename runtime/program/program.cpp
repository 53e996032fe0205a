#include "runtime/program/partition.h"
#include "runtime/program/reader.h"
#include "runtime/program/verify.h"

#include <ingot/program.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace ingot {

namespace {

/// The functions and the further shapes. In a forward-only program the first evaluation is a
/// step's. A pipeline's tasks only repeat their entry's inputs.
std::set<int> entriesWithOwnInputs(const format::Program& program) {
  std::set<int> entries;
  for (const NamedEntries* list : {program.evaluations(), program.functions()}) {
    for (const format::NamedEntry* named : items(list))
      entries.insert(static_cast<int>(named->entry()));
  }
  for (const format::Step* step : items(program.steps())) {
    for (const format::StepShape* shape : items(step->shapes()))
      entries.insert({shape->count(), shape->accumulate()});
  }
  for (const format::Entry* entry : items(program.entries())) {
    for (const format::Task* task : items(entry->schedule() ? entry->schedule()->tasks() : nullptr))
      entries.insert(static_cast<int>(task->entry()));
  }
  if (items(program.steps()).size() == 0 && items(program.evaluations()).size() > 0)
    entries.erase(evaluationEntry(program, {}));
  return entries;
}

std::vector<TensorInfo> describeAll(const auto& tensors) {
  std::vector<TensorInfo> described;
  for (const format::Tensor* tensor : tensors)
    described.push_back(describe(*tensor));
  return described;
}

} // namespace

Program::Program(std::vector<uint8_t> bytes)
    : bytes_(std::make_shared<const std::vector<uint8_t>>(verifiedProgram(std::move(bytes)))) {}

std::span<const uint8_t> Program::bytes() const { return *bytes_; }

Metadata Program::metadata() const {
  Metadata metadata;
  for (const format::Property* property : items(rootOf(*this).metadata()))
    metadata.emplace(text(property->key()), text(property->value()));
  return metadata;
}

std::vector<TensorInfo> Program::inputs() const {
  const format::Program& program = rootOf(*this);
  const std::set<int> apart = entriesWithOwnInputs(program);
  std::map<std::string_view, const format::Tensor*> byName;
  for (int entry = 0; std::cmp_less(entry, items(program.entries()).size()); ++entry) {
    if (apart.contains(entry))
      continue;
    for (const format::Tensor* input : items(program.entries()->Get(entry)->inputs()))
      byName.emplace(text(input->name()), input);
  }
  std::vector<TensorInfo> inputs;
  inputs.reserve(byName.size());
  for (const auto& [name, input] : byName)
    inputs.push_back(describe(*input));
  return inputs;
}

std::vector<std::string> Program::functions() const {
  std::vector<std::string> names;
  for (const format::NamedEntry* function : items(rootOf(*this).functions()))
    names.emplace_back(text(function->name()));
  return names;
}

std::vector<TensorInfo> Program::inputsOf(std::string_view function) const {
  const int entry = functionEntry(rootOf(*this), function);
  return describeAll(items(rootOf(*this).entries()->Get(entry)->inputs()));
}

std::vector<TensorInfo> Program::outputsOf(std::string_view function) const {
  const int entry = functionEntry(rootOf(*this), function);
  return describeAll(items(rootOf(*this).entries()->Get(entry)->outputs()));
}

std::vector<TensorInfo> Program::parameters() const {
  std::vector<TensorInfo> parameters;
  for (const format::State* state : items(rootOf(*this).states())) {
    if (state->role() != format::Role::Parameter)
      continue;
    parameters.push_back(
        {std::string(text(state->tensor()->name())), wholeType(*state), wholeShape(*state)});
  }
  return parameters;
}

std::vector<ParameterLayout> Program::layouts() const {
  const auto isShared = [](const format::RankGroup* group) { return group && group->size() > 1; };
  std::vector<ParameterLayout> layouts;
  for (const format::State* state : items(rootOf(*this).states())) {
    if (state->role() != format::Role::Parameter)
      continue;
    const format::Tensor& tensor = *state->tensor();
    ParameterLayout layout = {.name = std::string(text(tensor.name())),
                              .onHost = tensor.buffer()->space() > 0,
                              .elementsPerRank = elementCount(shapeOf(tensor.shape())),
                              .held = dtypeOf(tensor.element()),
                              .copied = state->copy() >= 0,
                              .inNf4 = isNf4(*state)};
    if (const format::Partition* partition = state->partition()) {
      layout.sharded = isShared(partition->shards());
      for (const format::Split* split : items(partition->splits()))
        layout.split |= isShared(split->group());
    }
    layouts.push_back(std::move(layout));
  }
  return layouts;
}

int Program::ranks() const { return static_cast<int>(rootOf(*this).ranks()); }

int Program::dataRanks() const { return static_cast<int>(dataRanksOf(rootOf(*this)).size()); }

std::vector<std::string> Program::steps() const {
  std::vector<std::string> names;
  for (const format::Step* step : items(rootOf(*this).steps()))
    names.emplace_back(text(step->name()));
  return names;
}

std::vector<GroupInfo> Program::groups(std::string_view step) const {
  const format::Program& program = rootOf(*this);
  const format::Step& chosen = *items(program.steps())[stepIndex(program, step)];
  const double rate = findState(program, chosen.hyperparameters(), "rate")->fill();

  std::vector<GroupInfo> groups;
  for (const format::Group* group : items(chosen.groups())) {
    GroupInfo info = {.name = std::string(text(group->name())),
                      .rate = rate * group->rate_scale(),
                      .weightDecay = group->weight_decay()};
    for (const flatbuffers::String* path : items(group->parameters()))
      info.parameters.push_back(path->str());
    if (!info.parameters.empty())
      groups.push_back(std::move(info));
  }
  return groups;
}

} // namespace ingot
