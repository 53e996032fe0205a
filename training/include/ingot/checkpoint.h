// Checkpoints: what `Trainer::save` writes, and the folder in which a run keeps them.
//
// A checkpoint is a folder of safetensors files and a manifest. It knows tensors by their paths,
// so it loads on any device, in any precision and on any number of ranks.
#pragma once

#include <ingot/program.h>
#include <ingot/trainer.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace ingot {

class File;

/// A checkpoint's files are not what was written: one is missing, cut short or changed.
class DamageError : public InputError {
public:
  using InputError::InputError;
};

/// What a checkpoint keeps of one of the program's training steps, besides tensors.
struct SavedStep {
  std::string name;
  /// The updates that were applied, which is what a learning rate schedule counts.
  int64_t updates = 0;
  int skipsInARow = 0;
  std::map<std::string, double, std::less<>> hyperparameters;
};

struct CheckpointInfo {
  std::filesystem::path path;
  /// The version of the format.
  int version = 0;
  /// `Trainer::stepsRun`
  int64_t step = 0;
  uint64_t seed = 0;
  /// The micro-batches of the latest step, on all ranks together; 0 before the first.
  int microBatches = 0;
  /// The micro-batch of the data that the next step, or the partial one, starts at.
  int64_t dataPosition = 0;
  /// Present if `SaveOptions::data` was.
  std::optional<uint64_t> dataFingerprint;
  std::optional<PartialStep> partial;
  /// `Program::metadata`
  Metadata programMetadata;
  /// `SaveOptions::metadata`
  Metadata metadata;
  std::vector<SavedStep> steps;
  std::vector<TensorInfo> parameters;
  /// The user's own state.
  std::vector<TensorInfo> states;
  /// The ranks that wrote it.
  int ranks = 1;
  /// The size of the tensors' files.
  uint64_t bytes = 0;
  /// On a GPU: the libraries' kernels that the run used, by GPU, library and problem.
  Metadata kernelChoices = {};
};

/// Reads the manifest of a checkpoint, or of the newest one in a run's folder.
CheckpointInfo describeCheckpoint(const std::filesystem::path& path);
/// Also reads every byte, and throws a DamageError unless all checksums match.
CheckpointInfo verifyCheckpoint(const std::filesystem::path& path);

/// A validation loss. Two are comparable only if they are over equally many tokens.
struct Score {
  double loss = 0;
  int64_t tokens = 0;
};

/// What a run's folder knows of its checkpoints. A path is empty if there is no such checkpoint.
struct KeptCheckpoints {
  /// The newest whose weights are known to give a finite loss, and the newest known not to.
  std::filesystem::path lastSound = {};
  std::filesystem::path lastDiverged = {};
  /// The checkpoint with the lowest validation loss.
  std::filesystem::path best = {};
  Score bestScore = {};
};

KeptCheckpoints keptCheckpoints(const std::filesystem::path& folder);

struct FolderOptions {
  /// How many of the newest checkpoints stay; 0: all. The last sound and the best one stay besides.
  int keep = 3;
  /// The ranks that share the folder, and make every call together; 0: all of the job. 1 is for a
  /// rank that trains a program of its own.
  int ranks = 0;
  /// Called for each damaged checkpoint that `resume` skips.
  std::function<void(const std::string& message)> onDamage = {};
  /// As in `TrainerOptions`.
  double timeoutSeconds = kDefaultTimeoutSeconds;
};

/// The checkpoints of one run, each in a folder named after its step.
class CheckpointFolder {
public:
  /// Creates the folder if need be, and locks it until this object or its process ends. Throws an
  /// InputError if another run holds it.
  explicit CheckpointFolder(const std::filesystem::path& path, FolderOptions options = {});
  CheckpointFolder(CheckpointFolder&& other) noexcept;
  CheckpointFolder& operator=(CheckpointFolder&& other) noexcept;
  ~CheckpointFolder();

  const std::filesystem::path& path() const { return path_; }
  /// Changes `FolderOptions::keep`, from the next save on.
  void setKeep(int keep) { options_.keep = keep; }
  /// The newest checkpoint that has a sound manifest, for what must be known before compiling.
  /// Nothing if there is no checkpoint; a DamageError if there are only damaged ones.
  std::optional<CheckpointInfo> newest() const;

  /// Loads the newest checkpoint that is whole. Damaged ones after it are reported and renamed to
  /// "*.damaged". Nothing if there is no checkpoint; a DamageError if there are only damaged ones.
  std::optional<CheckpointInfo> resume(Trainer& trainer, const LoadOptions& options = {});
  /// Adds a checkpoint, and once it is on the disk removes those beyond `keep`. `isSound` says
  /// whether its weights give a finite loss; otherwise only a later update shows that they do.
  CheckpointInfo save(const Trainer& trainer, const SaveOptions& options = {},
                      std::optional<bool> isSound = {});
  /// As `keptCheckpoints`, and the same on all ranks.
  KeptCheckpoints kept() const;
  /// Makes the checkpoint of the trainer's present step the best.
  void markBest(const Trainer& trainer, const Score& score);
  /// Throws an InputError if the folder has a checkpoint of a later step than the trainer's, with
  /// which the trainer's own would get mixed. `save` and `train` call this first.
  void checkNotAhead(const Trainer& trainer) const;

private:
  void prune(const KeptCheckpoints& kept) const;

  std::filesystem::path path_;
  FolderOptions options_;
  std::unique_ptr<File> lock_;
  /// What `save` wrote last, which spares the next `save` a listing of the folder.
  std::filesystem::path latest_;
};

} // namespace ingot
