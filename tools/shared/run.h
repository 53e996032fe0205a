// A training run of a compiled program.
#pragma once

#include "tools/shared/run_flags.h"

#include <ingot/open_data.h>
#include <ingot/runtime.h>

#include <functional>
#include <optional>

namespace ingot::cli {

/// Every rank makes the same calls, in the order that they are declared in. All that can show a
/// mistake in the flags comes before the program is needed, so before any slow work.
class Run {
public:
  /// Takes the folder of checkpoints.
  explicit Run(RunFlags flags);

  /// With the defaults of the checkpoint that the run resumes.
  const RunFlags& flags() const { return flags_; }
  /// `originOf` the checkpoint that this run starts from, if any.
  const Metadata& origin() const { return origin_; }
  bool isResumed() const { return isResumed_; }
  /// Does this rank's own `work`. If that fails on any rank, all throw the same error.
  void locally(const std::function<void()>& work) const { together(work, flags_.timeout); }

  /// Opens the data and the log. The checkpoints will carry the tokenizer.
  void open(const ModelInputs& inputs);
  /// Why the trained model will read no text, or nothing.
  std::string tokenizerFault() const { return tokenizerFaultIn(tokens_); }
  /// A trainer with the flags' settings, and the state or the weights that they name.
  Trainer makeTrainer(const Program& program);
  /// The step that `train` would start with.
  Replay nextStep(const Trainer& trainer) const;
  /// Shows progress on stderr, and writes the records and the checkpoints. Throws Stopped once it
  /// has saved on a signal.
  TrainResult train(Trainer& trainer, const std::string& title, const Examiner& examiner = {});
  void printProfile(bool json) const { profiling_.print(json); }

private:
  /// Takes the settings of the checkpoint that the run resumes.
  void takeOver(const CheckpointInfo& newest);
  void nameKept() const;
  int microBatchesOf(const Trainer& trainer) const;
  TrainOptions optionsFor(const Trainer& trainer);
  /// Returns whether there was a checkpoint.
  bool resume(Trainer& trainer);

  RunFlags flags_;
  /// The name of the weights that the run started from, if any.
  std::string start_;
  bool isResumed_ = false;
  CosineOptions schedule_ = {};
  Profiling profiling_{flags_.profile, !flags_.records.report.empty()};
  std::optional<CheckpointFolder> folder_;
  Metadata origin_;
  /// What checkpoints say of the tokenizer, or of the ids where there is none.
  Metadata tokens_;
  RunData data_;
  std::optional<Records> records_;
};

} // namespace ingot::cli
