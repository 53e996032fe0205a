// When `train` saves, and what it tells the folder about each checkpoint.
#pragma once

#include <ingot/train.h>

#include <optional>

namespace ingot::checkpoint {

/// Does nothing without `TrainOptions::checkpoints`. All ranks make the same calls.
class Keeper {
public:
  Keeper(Trainer& trainer, const Data& data, const TrainOptions& options);

  /// Must hear of every step.
  void afterStep(const StepResult& step);
  /// Saves, if this is the lowest loss so far. One over other tokens than the best one's starts a
  /// new comparison, unless it `isFinal`.
  void afterValidation(const Validation& validation, bool isFinal);
  /// Unless no step has run since the last time.
  void save();
  /// For a run that an error ends. A failure here must not hide that one.
  void trySave() noexcept;

  /// The weights that were saved last give a loss that is not finite.
  bool hasDiverged() const { return isSound_ == false; }

private:
  std::optional<bool> probe() const;

  Trainer& trainer_;
  const Data& data_;
  const TrainOptions& options_;
  int64_t savedStep_;
  /// A micro-batch that has given a finite loss, so that the data is not to blame for another.
  int64_t soundPosition_;
  bool hasSaved_ = false;
  std::optional<bool> isSound_;
};

} // namespace ingot::checkpoint
