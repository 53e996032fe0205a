// A whole training run, as `ingot train` and `ingot-run` make it:
//
//     Run run({.data = {{"corpus.txt"}}, .train = {.steps = 2000}, .out = "run", .resume = true});
//     Trainer trainer = run.start(program);
//     run.train(trainer);
#pragma once

#include <ingot/options.h>
#include <ingot/profile.h>

#include <memory>
#include <optional>
#include <string>

namespace ingot {

class RunLogs;

/// Sets up `train`: the data and its validation split, the checkpoints and resuming, the schedule,
/// the logs and the profile. Every rank makes the same calls, in the order of their declarations.
/// What the run is doing goes to `setNoteHandler`'s handler.
class Run {
public:
  /// Checks the options and locks the folder `out`, which needs no program yet.
  explicit Run(RunOptions options);
  ~Run();

  /// With what was inherited from the checkpoint that the run resumes. Callbacks may be added.
  RunOptions& options() { return options_; }
  /// The metadata of the checkpoint or the weights that the run starts from, if any.
  const Metadata& origin() const { return origin_; }

  /// Opens the data and the logs, so that their mistakes show before a slow compilation. Without
  /// this call, `start` opens them for the program's inputs.
  void open(const ModelInputs& inputs);
  /// Why the trained model will read no text, or nothing.
  std::string tokenizerFault() const { return tokenizerFaultIn(tokens_); }
  /// A trainer with the options' settings, and the checkpoint or the weights that they name.
  Trainer start(const Program& program);
  /// The step that `train` would begin with.
  Replay nextStep(const Trainer& trainer) const;
  /// Calls `ingot::train`, and writes the logs, the report, the trace and a failed step's replay.
  TrainResult train(Trainer& trainer);
  /// Present after `train`, if the options ask for a trace or a report.
  const std::optional<Profile>& profile() const { return profile_; }

private:
  void inheritFrom(const CheckpointInfo& newest);
  /// Returns whether there was a checkpoint.
  bool resume(Trainer& trainer);
  void handleFault(const Trainer& trainer, const StepResult& step) const;
  void finish(Trainer& trainer);

  RunOptions options_;
  /// The name of the weights that the run first started from, if any.
  std::string firstWeights_;
  bool isResumed_ = false;
  /// How far the run had come, in steps and in micro-batches of the data.
  struct {
    int64_t steps = 0;
    int64_t batches = 0;
  } resumedAt_;
  bool hasUpdated_ = false;
  bool isProfiling_ = false;
  /// Absent if the options hold a schedule.
  std::optional<ScheduleOptions> schedule_;
  std::optional<CheckpointFolder> folder_;
  Metadata origin_;
  /// What checkpoints say of the tokenizer, or of the ids where there is none.
  Metadata tokens_;
  RunData data_;
  /// Only rank 0 writes any.
  std::unique_ptr<RunLogs> logs_;
  std::optional<Profile> profile_;
};

/// What a checkpoint, a run's newest checkpoint or a Hugging Face folder says of its model and its
/// tokenizer. Empty without a path, and for a bare safetensors file. `base` is as in
/// `WeightsOptions`.
Metadata metadataOfWeights(const std::string& path, const std::string& base = {});
/// Throws an InputError for a checkpoint, or a run's newest, that its run knows to have diverged.
void checkNotDiverged(const std::string& weights);

} // namespace ingot
