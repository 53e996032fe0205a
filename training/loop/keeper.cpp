#include "training/loop/keeper.h"

#include "training/checkpoint/paths.h"
#include "training/loop/validate.h"

#include <algorithm>
#include <cmath>

namespace ingot::checkpoint {

namespace {

class OneBatch final : public Data {
public:
  OneBatch(const Data& data, int64_t index) : data_(data), index_(index) {}

  int64_t size() const override { return 1; }
  int64_t read(int64_t /*index*/, BatchBuffer& buffer) const override {
    return data_.read(index_, buffer);
  }

private:
  const Data& data_;
  int64_t index_;
};

} // namespace

Keeper::Keeper(Trainer& trainer, const Data& data, const TrainOptions& options)
    : trainer_(trainer), data_(data), options_(options), savedStep_(trainer.stepsRun()),
      soundPosition_(std::max<int64_t>(trainer.dataPosition(options.microBatches) - 1, 0)) {
  // A diverged run that resumes with no step left must still fail.
  if (options.checkpoints &&
      momentOf(options.checkpoints->kept().lastDiverged.filename()) == Moment{savedStep_})
    isSound_ = false;
}

void Keeper::afterStep(const StepResult& step) {
  if (!step.skipped)
    soundPosition_ = trainer_.dataPosition(options_.microBatches) - 1;
}

void Keeper::afterValidation(const Validation& validation, bool isFinal) {
  if (!options_.checkpoints || !std::isfinite(validation.loss))
    return;
  const KeptCheckpoints kept = options_.checkpoints->kept();
  const bool isBetter =
      kept.bestScore.tokens == validation.tokens ? validation.loss < kept.bestScore.loss : !isFinal;
  if (!isBetter && !kept.best.empty())
    return;
  save();
  // A run with no step left has saved nothing.
  if (hasSaved_)
    options_.checkpoints->markBest(trainer_, {validation.loss, validation.tokens});
}

std::optional<bool> Keeper::probe() const {
  try {
    const OneBatch batch(data_, soundPosition_);
    return std::isfinite(validateAnyhow(trainer_, batch, {.step = options_.step}).loss);
  } catch (const Error&) {
    // Data that can no longer be read must not keep the weights from being saved.
    return std::nullopt;
  }
}

void Keeper::save() {
  if (!options_.checkpoints || savedStep_ == trainer_.stepsRun())
    return;
  savedStep_ = trainer_.stepsRun();
  isSound_ = probe();
  const CheckpointInfo info = options_.checkpoints->save(
      trainer_, {.metadata = options_.metadata, .data = &data_}, isSound_);
  hasSaved_ = true;
  if (options_.onSave)
    options_.onSave(info);
}

void Keeper::trySave() noexcept {
  try {
    save();
  } catch (...) { // NOLINT(bugprone-empty-catch): the caller throws the first error again.
  }
}

} // namespace ingot::checkpoint
