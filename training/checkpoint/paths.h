// Where checkpoints lie, and how they are written and removed so that a crash at any moment leaves
// each whole or absent.
#pragma once

#include <compare>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ingot::checkpoint {

using Path = std::filesystem::path;

/// How far a run has come: its steps, and the micro-batches of a partial step after them.
struct Moment {
  auto operator<=>(const Moment&) const = default;

  int64_t step = 0;
  int done = 0;
};

/// "step-00000100", or "step-00000100+3" with three micro-batches more.
std::string nameOf(Moment moment);
std::optional<Moment> momentOf(const std::string& name);
/// "weights.safetensors", or "weights-00002-of-00004.safetensors" for rank 1 of 4.
std::string fileName(bool holdsWeights, int rank, int ranks);

/// What a folder holds. Throws an InputError if it cannot be read.
std::vector<Path> entriesOf(const Path& folder);
/// The checkpoints in a run's folder, the newest first.
std::vector<Path> checkpointsIn(const Path& folder);
/// The checkpoint at `path`, or the newest in it. Throws an InputError if there is none.
Path locate(const Path& path);

/// Makes the empty folder in which the checkpoint `target` is written. Throws an InputError if
/// something other than a checkpoint is in the way.
Path beginDraft(const Path& target);
/// Puts a draft whose files are on the disk in the place of `target`, for good.
void publish(const Path& draft, const Path& target);
/// False once a user has put anything into the checkpoint's folder.
bool holdsOnlyItsOwn(const Path& checkpoint);
void discard(const Path& checkpoint);
/// Renames a checkpoint so that a run's folder no longer counts it, and returns the new path.
Path setAsideAsDamaged(const Path& checkpoint);
bool isSetAside(const Path& path);
/// Cleans up after the writer of a run's folder has died.
void recover(const Path& folder);

} // namespace ingot::checkpoint
