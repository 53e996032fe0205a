#include "training/pt2/load.h"

#include "runtime/base/refuse.h"
#include "runtime/program/reader.h"
#include "training/checkpoint/match.h"
#include "training/trainer/trainer_impl.h"

#include <ingot/state_dict.h>

#include <algorithm>
#include <set>

namespace ingot {

namespace {

using namespace checkpoint;

/// Rank 0 chooses the checkpoint, since a run's folder may get a newer one while the ranks look.
Path locateTogether(const World& world, const Path& path) {
  Path found;
  world.together([&] {
    if (world.rank() == 0)
      found = locate(path);
  });
  return world.broadcastText(found, 0);
}

/// Resets the states that were not assigned, so that the trainer's earlier steps leave no trace.
void resetOthers(Trainer::Impl& trainer, std::span<const Assignment> assignments) {
  std::set<const format::State*> others;
  for (const format::State* state : items(trainer.root().states())) {
    if (state->role() != format::Role::Control && state->role() != format::Role::Copy)
      others.insert(state);
  }
  for (const Assignment& assignment : assignments)
    others.erase(assignment.state);
  for (const format::State* state : others)
    trainer.executor.reset(*state);
}

void restoreStep(Trainer::Impl& trainer, const SavedStep& saved) {
  Trainer::Impl::Step& step = trainer.step(saved.name);
  step.skipsInARow = saved.skipsInARow;
  const auto updates = static_cast<int32_t>(saved.updates);
  trainer.executor.device().upload(trainer.reportBuffer(step, format::Purpose::Updates),
                                   std::as_bytes(std::span(&updates, 1)));
  for (const auto& [name, value] : saved.hyperparameters) {
    if (findState(trainer.root(), step.description.hyperparameters(), name))
      trainer.executor.writeScalar(trainer.hyperparameter(step, name), static_cast<float>(value));
  }
}

void restoreProgress(Trainer::Impl& trainer, const CheckpointInfo& info) {
  const int ranks = trainer.dataRanks();
  trainer.seed = info.seed;
  trainer.stepsRun = trainer.firstStep = info.step;
  trainer.firstDataPosition = info.dataPosition;
  trainer.latestMicroBatches = info.microBatches;
  trainer.restartDraws();
  trainer.staged = nullptr;
  trainer.awaited.clear();
  trainer.partial.reset();
  if (info.partial)
    trainer.partial = {&trainer.step(info.partial->step), info.partial->done / ranks,
                       info.partial->microBatches / ranks};
  for (const SavedStep& step : info.steps)
    restoreStep(trainer, step);
}

} // namespace

CheckpointInfo Trainer::load(const std::filesystem::path& path, const LoadOptions& options) {
  impl_->needOwnWeights("load");
  const World& world = impl_->executor.world();
  const Path found = locateTogether(world, path);
  std::optional<Source> source;
  std::vector<Assignment> assignments;
  checkpoint::together(world, [&] {
    source = Source::ofCheckpoint(found);
    assignments = matchAll(source->manifest(), program(), options);
  });
  source->assign(assignments, impl_->executor, /*keepsKernels=*/true);
  resetOthers(*impl_, assignments);
  restoreProgress(*impl_, source->manifest().info);
  return source->manifest().info;
}

void Trainer::Impl::loadWeights(const Path& path, const WeightsOptions& options) {
  const World& world = executor.world();
  std::error_code ignored;
  const bool isFolder = world.any(std::filesystem::is_directory(path, ignored));
  bool isOfModule = false;
  world.together(
      [&] { isOfModule = isArchive(path) || program.metadata().contains(kStateDictKey); });
  if (!isFolder && world.any(isOfModule))
    return pt2::loadModuleWeights(*this, path, options);
  const Path found = isFolder ? locateTogether(world, path) : path;
  std::optional<checkpoint::Source> source;
  std::vector<Assignment> assignments;
  checkpoint::together(world, [&] {
    source = isFolder ? checkpoint::Source::ofCheckpoint(found) : checkpoint::Source::ofFile(found);
    assignments = matchWeights(*source, program, options);
    if (options.averaged)
      source->takeAverages(assignments);
  });
  source->assign(assignments, executor);
  for (const Assignment& assignment : assignments)
    markAsGiven(*assignment.state);
}

} // namespace ingot
