// Rank 0 holds the lock and does all the listing, renaming and removing.

#include "runtime/base/refuse.h"
#include "training/checkpoint/kept.h"
#include "training/checkpoint/source.h"

#include <algorithm>
#include <cmath>

namespace ingot {

namespace {

using namespace checkpoint;

World worldOf(const FolderOptions& options) {
  return options.ranks == 1 ? World() : World::job(options.timeoutSeconds);
}

World worldOf(const FolderOptions& options, const Trainer& trainer) {
  const World world = worldOf(options);
  if (world.size() != trainer.program().ranks())
    refuse("the folder of checkpoints is shared by {} ranks, but the program is for {}; set "
           "FolderOptions::ranks",
           world.size(), trainer.program().ranks());
  return world;
}

/// Runs `work` on rank 0, and gives all ranks its text or its error.
std::string lead(const World& world, const std::function<std::string()>& work) {
  std::string text;
  checkpoint::together(world, [&] {
    if (world.rank() == 0)
      text = work();
  });
  return world.broadcastText(text, 0);
}

std::unique_ptr<File> lock(const Path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error)
    refuse("cannot make the folder '{}': {}", folder.c_str(), error.message());
  if (std::filesystem::exists(folder / kManifestName, error))
    refuse("'{}' is a single checkpoint; name the folder that holds a run's checkpoints",
           folder.c_str());
  // The file means nothing without its lock, and removing it would let two runs lock two files.
  auto file = std::make_unique<File>(File::openToWrite(folder / ".lock"));
  if (!file->tryLock())
    refuse("another run is writing to '{}'; wait until it ends, or name another folder",
           folder.c_str());
  return file;
}

Moment momentOf(const Trainer& trainer) {
  return {trainer.stepsRun(), trainer.partialStep().value_or(PartialStep{}).done};
}

/// The newest checkpoint, or an empty path. The folder is locked, so nothing is newer than the
/// `latest` saved.
Path newestIn(const Path& folder, const Path& latest) {
  if (std::error_code gone; std::filesystem::exists(latest, gone))
    return latest;
  const std::vector<Path> checkpoints = checkpointsIn(folder);
  return checkpoints.empty() ? Path() : checkpoints.front();
}

/// An update needs finite gradients, so it proves that the weights before it were sound.
bool hasUpdatedSince(const Path& earlier, const CheckpointInfo& later) {
  try {
    return !std::ranges::equal(readManifest(earlier).info.steps, later.steps, {},
                               &SavedStep::updates, &SavedStep::updates);
  } catch (const DamageError&) {
    return false;
  }
}

/// Called when no checkpoint could be used. The run may start afresh only if it never had one.
void checkNoneLost(const Path& folder, std::span<const std::string> damage) {
  std::string reasons;
  for (const std::string& message : damage)
    reasons += "\n  " + message;
  for (const Path& entry : entriesOf(folder)) {
    if (isSetAside(entry))
      reasons += fmt::format("\n  '{}' was found damaged earlier", entry.c_str());
  }
  if (!reasons.empty())
    throw DamageError(fmt::format("'{}' has no whole checkpoint; restore one from a copy, or name "
                                  "another folder to start afresh:{}",
                                  folder.c_str(), reasons));
}

} // namespace

// NOLINTNEXTLINE(modernize-pass-by-value): like every other path in the API.
CheckpointFolder::CheckpointFolder(const std::filesystem::path& path, FolderOptions options)
    : path_(path), options_(std::move(options)) {
  if (options_.keep < 0)
    refuse("cannot keep {} checkpoints; 0 keeps all", options_.keep);
  const World world = worldOf(options_);
  if (options_.ranks != 0 && options_.ranks != world.size())
    refuse("the folder of checkpoints is for {} ranks, but the job has {}", options_.ranks,
           world.size());
  world.together([&] {
    if (world.rank() == 0) {
      lock_ = lock(path_);
      recover(path_);
    }
  });
}

CheckpointFolder::CheckpointFolder(CheckpointFolder&& other) noexcept = default;
CheckpointFolder& CheckpointFolder::operator=(CheckpointFolder&& other) noexcept = default;
CheckpointFolder::~CheckpointFolder() = default;

std::optional<CheckpointInfo> CheckpointFolder::newest() const {
  std::vector<std::string> damage;
  for (const Path& checkpoint : checkpointsIn(path_)) {
    try {
      return readManifest(checkpoint).info;
    } catch (const DamageError& error) {
      damage.emplace_back(error.what());
    }
  }
  checkNoneLost(path_, damage);
  return std::nullopt;
}

std::optional<CheckpointInfo> CheckpointFolder::resume(Trainer& trainer,
                                                       const LoadOptions& options) {
  const World world = worldOf(options_, trainer);
  std::vector<Path> damaged;
  std::vector<std::string> damage;
  const auto next = [&] {
    const std::vector<Path> checkpoints = checkpointsIn(path_);
    if (damaged.size() < checkpoints.size())
      return checkpoints[damaged.size()].string();
    checkNoneLost(path_, damage);
    return std::string();
  };
  std::optional<CheckpointInfo> info;
  while (!info) {
    const Path checkpoint = lead(world, next);
    if (checkpoint.empty())
      return std::nullopt;
    try {
      info = trainer.load(checkpoint, options);
    } catch (const DamageError& error) {
      damaged.push_back(checkpoint);
      damage.emplace_back(error.what());
    }
  }

  // Damaged checkpoints are renamed only now, so that a run that cannot resume leaves the folder
  // unchanged.
  for (size_t i = 0; i < damaged.size(); ++i) {
    const std::string aside = lead(world, [&] { return setAsideAsDamaged(damaged[i]).string(); });
    if (options_.onDamage)
      options_.onDamage(fmt::format("{}; it is kept as '{}', and the run goes on from step {}",
                                    damage[i], aside, info->step));
  }
  return info;
}

void CheckpointFolder::checkNotAhead(const Trainer& trainer) const {
  const World world = worldOf(options_, trainer);
  world.together([&] {
    const Path newest = world.rank() == 0 ? newestIn(path_, latest_) : Path();
    if (checkpoint::momentOf(newest.filename()) > momentOf(trainer))
      refuse("'{}' already holds {}, and this run is at step {}; resume from it, or name another "
             "folder",
             path_.c_str(), newest.filename().c_str(), trainer.stepsRun());
  });
}

CheckpointInfo CheckpointFolder::save(const Trainer& trainer, const SaveOptions& options,
                                      std::optional<bool> isSound) {
  checkNotAhead(trainer);
  const World world = worldOf(options_);
  const Path previous = lead(world, [&] { return newestIn(path_, latest_).string(); });
  CheckpointInfo info = trainer.save(path_ / nameOf(momentOf(trainer)), options);
  latest_ = info.path;
  world.together([&] {
    if (world.rank() != 0)
      return;
    KeptCheckpoints kept = keptCheckpoints(path_);
    if (isSound == true)
      kept.lastSound = info.path;
    else if (!previous.empty() && previous != kept.lastDiverged &&
             (kept.lastSound.empty() || hasUpdatedSince(previous, info)))
      kept.lastSound = previous;
    if (isSound == false)
      kept.lastDiverged = info.path;
    else if (kept.lastDiverged == info.path)
      kept.lastDiverged.clear();
    prune(kept);
  });
  return info;
}

KeptCheckpoints CheckpointFolder::kept() const {
  return parseKept(path_, lead(worldOf(options_), [&] { return readKeptText(path_); }));
}

void CheckpointFolder::markBest(const Trainer& trainer, const Score& score) {
  if (!std::isfinite(score.loss))
    refuse("a checkpoint whose validation loss is {} cannot be the best", score.loss);
  const World world = worldOf(options_, trainer);
  world.together([&] {
    if (world.rank() != 0)
      return;
    KeptCheckpoints kept = keptCheckpoints(path_);
    kept.best = locate(path_ / nameOf(momentOf(trainer)));
    kept.bestScore = score;
    prune(kept);
  });
}

void CheckpointFolder::prune(const KeptCheckpoints& kept) const {
  writeKept(path_, kept);
  if (options_.keep == 0)
    return;
  const std::vector<Path> checkpoints = checkpointsIn(path_);
  for (size_t i = options_.keep; i < checkpoints.size(); ++i) {
    const Path& old = checkpoints[i];
    if (old != kept.lastSound && old != kept.best && holdsOnlyItsOwn(old))
      discard(old);
  }
}

} // namespace ingot
