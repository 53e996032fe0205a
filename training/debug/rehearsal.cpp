#include "training/debug/rehearsal.h"

#include "runtime/program/reader.h"
#include "training/checkpoint/match.h"
#include "training/trainer/trainer_impl.h"

namespace ingot {

namespace {

const format::Step& stepOf(const Program& program, std::string_view name) {
  const uint32_t index = stepIndex(rootOf(program), name);
  return *rootOf(program).steps()->Get(index);
}

} // namespace

std::vector<Batch> batchesOf(std::span<const BatchBuffer> buffers) {
  std::vector<Batch> batches;
  batches.reserve(buffers.size());
  for (const BatchBuffer& buffer : buffers)
    batches.push_back(buffer.batch());
  return batches;
}

Rehearsal::Rehearsal(const Replay& replay, Program program)
    : replay_(replay), program_(std::move(program)), step_(stepOf(program_, replay.step)),
      executor_(program_, replay.seed, replay.threads, replay.timeoutSeconds) {
  executor_.world().together([&] {
    for (const BatchBuffer& buffer : replay.microBatches) {
      for (const int entry : {step_.count(), step_.accumulate()})
        executor_.checkFeeds(entry, buffer.batch());
    }
  });
  restoreState();
  setLossScale(replay.lossScale);
}

void Rehearsal::restoreState() {
  // Only an optimizer whose update runs as a trial first can skip a step, and only then does the
  // optimizer state matter.
  const bool withOptimizer =
      findReport(executor_.program(), step_, format::Purpose::Trial) != nullptr;
  if (const auto* trainer = std::get_if<const Trainer*>(&replay_.weights))
    restoreFrom(Trainer::Impl::of(**trainer).executor, withOptimizer);
  else
    restoreFrom(std::get<std::filesystem::path>(replay_.weights), withOptimizer);
}

void Rehearsal::restoreFrom(const Executor& source, bool withOptimizer) {
  using enum format::Role;
  executor_.world().together([&] { executor_.device().adopt(source.device().kernelChoices()); });
  for (const format::State* state : items(executor_.program().states())) {
    const format::Role role = state->role();
    const bool isWanted = role == Parameter || role == User ||
                          (withOptimizer && (role == Optimizer || role == Hyperparameter));
    if (const format::State* from = findState(source.program(), text(state->tensor()->name()));
        from && isWanted)
      executor_.copy(*state, source.whole(*from));
  }
}

void Rehearsal::restoreFrom(const std::filesystem::path& folder, bool withOptimizer) {
  std::optional<checkpoint::Source> source;
  std::vector<checkpoint::Assignment> assignments;
  checkpoint::together(executor_.world(), [&] {
    source = checkpoint::Source::ofCheckpoint(folder);
    assignments = withOptimizer ? checkpoint::matchAll(source->manifest(), program_, {})
                                : checkpoint::matchWeights(*source, program_, {});
  });
  source->assign(std::move(assignments), executor_, /*keepsKernels=*/true);
  for (const SavedStep& saved : source->manifest().info.steps) {
    if (!withOptimizer || saved.name != replay_.step)
      continue;
    for (const auto& [name, value] : saved.hyperparameters)
      setHyperparameter(name, static_cast<float>(value));
  }
}

void Rehearsal::setHyperparameter(std::string_view name, float value) {
  if (const format::State* state = findState(executor_.program(), step_.hyperparameters(), name))
    executor_.writeScalar(*state->tensor()->buffer(), value);
}

Rehearsal::Outcome Rehearsal::run() {
  const format::Program& program = executor_.program();
  const std::unique_ptr<PreparedRoutine> routine = executor_.device().prepare(
      {.passes = {step_.count(), step_.accumulate()},
       .last = step_.apply(),
       .rate = scalarBuffer(*findState(program, step_.hyperparameters(), "rate")),
       .reports = {scalarBuffer(*findReport(program, step_, format::Purpose::Loss)),
                   scalarBuffer(*findReport(program, step_, format::Purpose::Skipped))}});
  const std::vector<Batch> batches = batchesOf(replay_.microBatches);
  routine->stage(batches);
  routine->start(settings(0));
  Outcome outcome;
  executor_.finish(*routine, std::as_writable_bytes(std::span(&outcome, 1)));
  return outcome;
}

Settings Rehearsal::settings(int32_t round) const {
  // This program may have each of a pipeline's stages repeat their micro-batch, as a data rank.
  const int dataRanks = replay_.program.dataRanks();
  const int repeats = program_.dataRanks() / dataRanks;
  return {.seed = replay_.seed,
          .step = replay_.number - 1,
          .firstMicroBatch = round,
          .microBatches = static_cast<int32_t>(replay_.microBatches.size()) * repeats,
          .dataRank = positionIn(dataRanksOf(rootOf(replay_.program)), executor_.world().rank()),
          .dataRanks = dataRanks};
}

} // namespace ingot
