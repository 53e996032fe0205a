// Decides when `train` saves, and tells the folder which checkpoints are sound and which is the
// best.
#pragma once

#include <ingot/train.h>

#include <optional>

namespace ingot::checkpoint {

/// Does nothing without `TrainOptions::checkpoints`. All ranks make the same calls.
class Keeper {
public:
  Keeper(Trainer& trainer, const Data& data, const TrainOptions& options);

  /// Must be called after every step.
  void afterStep(const StepResult& step);
  /// Saves if this validation loss is the lowest so far. A loss over another number of tokens than
  /// the best one's starts a new comparison, unless the validation `isFinal`.
  void afterValidation(const Validation& validation, bool isFinal);
  /// Saves, unless no step has run since the last save.
  void save();
  /// Saves a run that an error ends. A failure to save must not hide that error.
  void trySave() noexcept;

  /// The weights that were saved last give a loss that is not finite.
  bool hasDiverged() const { return isSound_ == false; }

private:
  std::optional<bool> probe() const;

  Trainer& trainer_;
  const Data& data_;
  const TrainOptions& options_;
  int64_t savedStep_;
  /// The position of a micro-batch that has given a finite loss. If it later gives another, the
  /// weights are to blame and not the data.
  int64_t soundPosition_;
  bool hasSaved_ = false;
  std::optional<bool> isSound_;
};

} // namespace ingot::checkpoint
