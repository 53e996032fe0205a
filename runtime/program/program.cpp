#include "runtime/program/partition.h"
#include "runtime/program/reader.h"
#include "runtime/program/repeats.h"
#include "runtime/program/roofline.h"
#include "runtime/program/verify.h"

#include <ingot/program.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace ingot {

namespace {

/// 400 Gbit/s.
constexpr double kNetworkBytesPerMillisecond = 5e7;

/// The bytes that one rank sends, by a ring algorithm or directly to each member.
uint64_t bytesSent(const format::Collective& collective) {
  uint64_t bytes = 0;
  for (const format::Transfer* transfer : items(collective.transfers()))
    bytes += std::max(transfer->from().size(), transfer->to().size());
  const uint64_t passes = collective.kind() == format::CollectiveKind::AllReduce ? 2 : 1;
  return passes * (bytes - (bytes / collective.group()->size()));
}

void addCost(Plan& plan, const format::Program& program, int entryIndex, uint64_t runs) {
  if (entryIndex < 0)
    return;
  const format::Entry& entry = *program.entries()->Get(entryIndex);
  plan.flops += runs * entry.flops();
  forEachCommand(entry, [&](const format::Command& command, uint32_t times) {
    if (const format::Collective* collective = command.action_as_Collective()) {
      plan.collectives += runs;
      plan.bytesSent += runs * bytesSent(*collective);
    } else if (!command.action_as_Copy()) {
      plan.launches += runs * times;
      plan.bytesMoved += runs * times * command.bytes();
    }
  });
  if (const GpuPeaks* peaks = peaksFor(program)) {
    const double before = plan.roofline ? plan.roofline->milliseconds : 0;
    plan.roofline = {std::string(peaks->name),
                     before + (static_cast<double>(runs) * rooflineMilliseconds(entry, *peaks)),
                     static_cast<double>(plan.bytesSent) / kNetworkBytesPerMillisecond};
  }
}

PeakParts partsOf(const format::Program& program, int threads) {
  const format::Space& space = *program.spaces()->Get(0);
  PeakParts parts;
  for (const format::State* state : items(program.states())) {
    const format::Buffer& buffer = *state->tensor()->buffer();
    const uint64_t bytes = buffer.space() == 0 ? buffer.size() : 0;
    const bool isWeight =
        state->role() == format::Role::Parameter || state->role() == format::Role::Copy;
    parts.weights += isWeight ? bytes : 0;
    parts.gradients += state->role() == format::Role::Gradient ? bytes : 0;
    parts.optimizer += state->role() == format::Role::Optimizer ? bytes : 0;
  }
  parts.otherState = space.state_bytes() - parts.weights - parts.gradients - parts.optimizer;
  parts.saved = std::min(space.saved_bytes(), space.transient_bytes());
  const uint64_t rest = space.transient_bytes() - parts.saved;
  parts.temporaries = std::min(space.temporary_bytes(), rest);
  parts.gaps = rest - parts.temporaries;
  parts.scratch = threads * space.scratch_bytes();
  parts.workspace = space.workspace_bytes();
  return parts;
}

/// The entry point whose cost stands for a program without steps.
int mainEntryOf(const format::Program& program) {
  for (const NamedEntries* list : {program.evaluations(), program.functions()}) {
    if (program.predict() < 0 && items(list).size() > 0)
      return static_cast<int>(list->Get(0)->entry());
  }
  return program.predict();
}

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

Plan Program::plan(const PlanOptions& options) const {
  const format::Program& program = rootOf(*this);
  const int microBatches =
      options.microBatches == 1 ? 1 : microBatchesPerRank(program, options.microBatches);
  const format::Space& space = *program.spaces()->Get(0);

  Plan plan;
  for (const TensorInfo& parameter : parameters())
    plan.parameters += elementCount(parameter.shape);
  plan.stateBytes = space.state_bytes();
  plan.parts = partsOf(program, threadCount(program, options.threads));
  plan.activationBytes = space.transient_bytes() + plan.parts.workspace + plan.parts.scratch;
  plan.peakBytes = plan.stateBytes + plan.activationBytes;
  if (const format::Space* host = hostSpaceOf(program))
    plan.hostBytes = arenaBytes(*host, threadCount(program, options.threads));
  for (const flatbuffers::String* sentence : items(program.decisions()))
    plan.decisions.push_back(sentence->str());
  plan.kernels = items(program.kernels()).size();
  if (items(program.steps()).size() == 0) {
    addCost(plan, program, mainEntryOf(program), 1);
  } else {
    const format::Step& step = *program.steps()->Get(0);
    addCost(plan, program, step.count(), microBatches);
    addCost(plan, program, step.accumulate(), microBatches);
    addCost(plan, program, step.apply(), 1);
  }
  return plan;
}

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
