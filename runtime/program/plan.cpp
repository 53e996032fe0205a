#include "runtime/program/plan.h"

#include "runtime/base/ordered_route.h"
#include "runtime/program/reader.h"
#include "runtime/program/repeats.h"
#include "runtime/program/roofline.h"
#include "runtime/program/schedule.h"

#include <ingot/program.h>

#include <algorithm>

namespace ingot {

namespace {

/// 400 Gbit/s.
constexpr double kNetworkBytesPerMillisecond = 5e7;

/// The bytes that one rank sends, by a ring algorithm, directly to each member, or from node to
/// node.
uint64_t bytesSent(const format::Collective& collective) {
  uint64_t bytes = 0;
  for (const format::Transfer* transfer : items(collective.transfers()))
    bytes += std::max(transfer->from().size(), transfer->to().size());
  if (const format::Order* order = collective.order())
    return bytes - (bytes / order->node_size()) +
           static_cast<uint64_t>(passedOnBytes(static_cast<double>(bytes),
                                               collective.group()->size(), order->node_size()));
  const uint64_t passes = collective.kind() == format::CollectiveKind::AllReduce ? 2 : 1;
  return passes * (bytes - (bytes / collective.group()->size()));
}

void addCommands(Plan& plan, const format::Entry& entry, uint64_t runs) {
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
}

void addMessages(Plan& plan, const format::Schedule& schedule, uint64_t runs) {
  const auto isHere = [&](uint32_t task) {
    return static_cast<int>(schedule.tasks()->Get(task)->stage()) == plan.stage;
  };
  for (const format::Message* message : items(schedule.messages())) {
    if (isHere(message->from()) && !isHere(message->to())) {
      plan.messages += runs;
      plan.bytesSent += runs * bytesOf(*message);
    }
  }
}

Roofline rooflineOf(const format::Program& program, const GpuPeaks& peaks, const Plan& plan,
                    std::span<const EntryRuns> entries) {
  const CommandTimes times(program, clusterAtPeak(peaks));
  double seconds = 0;
  for (const EntryRuns& runs : entries)
    forEachTask(program, runs.entry, plan.stage, [&](const format::Entry& task) {
      seconds += runs.microBatches * times.rooflineOf(task);
    });
  return {std::string(peaks.name), 1e3 * seconds,
          static_cast<double>(plan.bytesSent) / kNetworkBytesPerMillisecond};
}

uint64_t deviceBytesOf(const format::State& state) {
  const format::Buffer& buffer = *state.tensor()->buffer();
  return buffer.space() == 0 ? buffer.size() : 0;
}

/// By its states, and by what it keeps of the micro-batches in flight.
int fullestStage(const format::Program& program, std::span<const EntryRuns> entries) {
  std::vector<uint64_t> bytes(program.stages());
  for (const EntryRuns& runs : entries) {
    const format::Schedule* schedule = runs.entry.schedule();
    for (uint32_t stage = 0; schedule && stage < items(schedule->slots()).size(); ++stage) {
      const format::Slots& slots = *schedule->slots()->Get(stage);
      bytes.at(stage) = std::max(bytes.at(stage), slots.size() * slots.count());
    }
  }
  for (const format::State* state : items(program.states())) {
    for (const uint32_t stage : items(state->stages()))
      bytes.at(stage) += deviceBytesOf(*state);
  }
  return static_cast<int>(std::ranges::max_element(bytes) - bytes.begin());
}

PeakParts partsOf(const format::Program& program, int stage, int threads) {
  const format::Space& space = *program.spaces()->Get(0);
  PeakParts parts;
  for (const format::State* state : items(program.states())) {
    const uint64_t bytes = isOnStage(*state, stage) ? deviceBytesOf(*state) : 0;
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

} // namespace

std::vector<EntryRuns> plannedEntries(const format::Program& program, int microBatches) {
  const int share = microBatches == 1 ? 1 : microBatchesPerRank(program, microBatches);
  std::vector<EntryRuns> entries;
  const auto add = [&](int entry, int runs, bool isUpdate) {
    if (entry >= 0)
      entries.push_back({*program.entries()->Get(entry), runs, isUpdate});
  };
  if (items(program.steps()).size() == 0) {
    add(mainEntryOf(program), 1, false);
    return entries;
  }
  const format::Step& step = *program.steps()->Get(0);
  add(step.count(), share, false);
  add(step.accumulate(), share, false);
  add(step.apply(), 1, true);
  return entries;
}

Plan Program::plan(const PlanOptions& options) const {
  const format::Program& program = rootOf(*this);
  const std::vector<EntryRuns> entries = plannedEntries(program, options.microBatches);
  const format::Space& space = *program.spaces()->Get(0);
  const int threads = threadCount(program, options.threads);

  Plan plan;
  plan.stage = fullestStage(program, entries);
  for (const TensorInfo& parameter : parameters())
    plan.parameters += elementCount(parameter.shape);
  plan.stateBytes = space.state_bytes();
  plan.parts = partsOf(program, plan.stage, threads);
  plan.activationBytes = space.transient_bytes() + plan.parts.workspace + plan.parts.scratch;
  plan.peakBytes = plan.stateBytes + plan.activationBytes;
  if (const format::Space* host = hostSpaceOf(program))
    plan.hostBytes = arenaBytes(*host, threads);
  for (const flatbuffers::String* sentence : items(program.decisions()))
    plan.decisions.push_back(sentence->str());
  plan.kernels = items(program.kernels()).size();
  for (const EntryRuns& runs : entries) {
    forEachTask(program, runs.entry, plan.stage,
                [&](const format::Entry& task) { addCommands(plan, task, runs.microBatches); });
    if (runs.entry.schedule())
      addMessages(plan, *runs.entry.schedule(), runs.microBatches);
  }
  if (const GpuPeaks* peaks = peaksFor(program); peaks && !entries.empty())
    plan.roofline = rooflineOf(program, *peaks, plan, entries);
  return plan;
}

} // namespace ingot
