#include "runtime/base/refuse.h"
#include "training/loop/keeper.h"
#include "training/loop/validate.h"
#include "training/trainer/data_ranks.h"
#include "training/trainer/trainer_impl.h"

#include <ingot/train.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <optional>
#include <utility>

namespace ingot {

namespace {

constexpr std::string_view kAdvice = "start again from sound weights at a lower learning rate, or "
                                     "look for infinity and NaN in the data";

/// The steps that were skipped, apart from those that only lower the initial loss scale.
class SkipCount {
public:
  void add(const StepResult& step) {
    // No loss scale takes more halvings to reach 1.
    constexpr int64_t kMostHalvings = 24;
    if (counted_ == 0 && step.skipped && step.lossScale > 1 && step.step <= kMostHalvings &&
        std::isfinite(step.loss))
      return;
    ++counted_;
    skipped_ += step.skipped ? 1 : 0;
  }

  /// Allows two skipped steps: a loss scale that grows costs a step or two, which may be all that a
  /// short call of `train` runs.
  void check(const StepResult& last) const {
    if (2 * skipped_ > counted_ && (skipped_ > 2 || 2 * skipped_ > last.step))
      throw DivergenceError(
          fmt::format("{} of {} steps were skipped because their gradients were not finite; {}",
                      skipped_, counted_, kAdvice),
          last);
  }

private:
  int64_t counted_ = 0;
  int64_t skipped_ = 0;
};

class Loop {
public:
  Loop(Trainer& trainer, const Data& data, const TrainOptions& options)
      : keeper(trainer, data, options), trainer_(trainer), data_(data), options_(options),
        ranks_(trainer),
        perRank_(microBatchesPerRank(rootOf(trainer.program()), options.microBatches)),
        streams_(perRank_ > Trainer::Impl::of(trainer).mostHeld), buffers_(streams_ ? 1 : perRank_),
        batches_(buffers_.size()) {}
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  /// A step that was read ahead points into the buffers.
  ~Loop() {
    if (stagedTokens_ && trainer_.isStaged())
      trainer_.abandonStep();
  }

  StepReport step() {
    const auto start = std::chrono::steady_clock::now();
    int64_t tokens = 0;
    const auto report = [&](const StepResult& result) {
      const std::chrono::duration<double, std::milli> time =
          std::chrono::steady_clock::now() - start;
      const StepReport full = {result, tokens, time.count()};
      keeper.afterStep(result);
      skips.add(result);
      tell(options_.onStep, full);
      return full;
    };

    StepResult result;
    try {
      result = streams_ ? runStreamed(tokens) : runHeld(tokens);
    } catch (const DivergenceError& error) {
      report(error.lastStep);
      throw;
    }
    return report(result);
  }

  Validation evaluate(int64_t batches) {
    Validation validation;
    const auto measure = [&] {
      validation = validate(
          trainer_, *options_.validation,
          {.batches = batches, .step = options_.step, .onBatch = options_.onValidationBatch});
    };
    // Before the first step there is nothing to average.
    options_.validatesAverages&& trainer_.stepsRun() > 0 ? trainer_.withAveragedWeights(measure)
                                                         : measure();
    tell(options_.onValidation, validation);
    return validation;
  }

  /// The answer is the same on all ranks.
  bool isAskedToStop() const {
    bool asked = false;
    if (options_.shouldStop) {
      ranks_.world().together([&] { asked = options_.shouldStop(); });
      asked = ranks_.world().any(asked);
    }
    return asked;
  }

  checkpoint::Keeper keeper;
  SkipCount skips;

private:
  /// A callback may fail on one rank, as a log on a full disk does, and all must then save.
  template <class Event>
  void tell(const std::function<void(const Event&)>& callback, const Event& event) const {
    std::exception_ptr failure;
    try {
      if (callback)
        callback(event);
    } catch (...) {
      failure = std::current_exception();
    }
    const auto rethrow = [&] {
      if (failure)
        std::rethrow_exception(failure);
    };
    if (options_.checkpoints)
      ranks_.world().together(rethrow);
    else
      rethrow();
  }

  /// This rank's micro-batch `index` of the step that starts at `position` in the data.
  int64_t read(int64_t position, int32_t index, BatchBuffer& buffer) const {
    return data_.read(position + (int64_t{index} * ranks_.size()) + ranks_.position(), buffer);
  }

  /// `runHeld` and `runStreamed` set `tokens` even if they throw a DivergenceError.
  StepResult runHeld(int64_t& tokens) {
    if (!stagedTokens_ || !trainer_.isStaged())
      stage(trainer_.dataPosition(options_.microBatches));
    tokens = *std::exchange(stagedTokens_, std::nullopt);
    following_ = trainer_.stepsRun() + 1;
    followingPosition_ = trainer_.dataPosition(options_.microBatches) + options_.microBatches;
    return trainer_.runStaged([this] { stageFollowing(); });
  }

  StepResult runStreamed(int64_t& tokens) {
    Trainer::Impl& trainer = Trainer::Impl::of(trainer_);
    const int64_t position = trainer_.dataPosition(options_.microBatches);
    int64_t own = 0;
    int32_t counted = 0;
    // Each micro-batch's tokens count once, even if the step resumes in its middle or reads its
    // data twice.
    const auto readOne = [&](int32_t index, BatchBuffer& buffer) {
      if (index < counted)
        read(position, index, buffer);
      while (counted <= index)
        own += read(position, counted++, buffer);
    };
    try {
      const StepResult result =
          trainer.stream(trainer.shape(options_.step), perRank_, buffers_.front(), readOne);
      tokens = ranks_.sum(own);
      return result;
    } catch (const DivergenceError&) {
      tokens = ranks_.sum(own);
      throw;
    }
  }

  /// Reads and stages the step that starts at this micro-batch of the data.
  void stage(int64_t position) {
    int64_t own = 0;
    ranks_.world().together([&] {
      for (int i = 0; i < std::ssize(buffers_); ++i) {
        own += read(position, i, buffers_[i]);
        batches_[i] = buffers_[i].batch();
      }
    });
    const int64_t tokens = ranks_.sum(own);
    trainer_.stage(batches_, options_.step);
    stagedTokens_ = tokens;
  }

  void stageFollowing() {
    try {
      if (following_ < options_.steps)
        stage(followingPosition_);
    } catch (const Error&) {
      // The running step is not to blame. The next step reads its data again, and fails then.
      stagedTokens_.reset();
    }
  }

  Trainer& trainer_;
  const Data& data_;
  const TrainOptions& options_;
  DataRanks ranks_;
  int32_t perRank_;
  /// A step has too many micro-batches, or too large ones, to hold them all.
  bool streams_;
  std::vector<BatchBuffer> buffers_;
  std::vector<Batch> batches_;
  /// The step after the one that runs, its place in the data, and its tokens once it is staged.
  int64_t following_ = 0;
  int64_t followingPosition_ = 0;
  std::optional<int64_t> stagedTokens_;
};

TrainResult runSteps(Loop& loop, const Trainer& trainer, const TrainOptions& options) {
  TrainResult result;
  // The keeper does not hear of this validation, so untrained weights are never the best.
  if (options.validation && options.validatesFirst && trainer.stepsRun() == 0 && options.steps > 0)
    loop.evaluate(options.evalBatches);
  while (trainer.stepsRun() < options.steps && !result.stopped) {
    result.lastStep = loop.step();
    const int64_t step = result.lastStep.step;
    const auto isDue = [&](int64_t every) { return every > 0 && step % every == 0; };
    // Validation comes before the save, since a run that resumes from that checkpoint would skip
    // it.
    if (isDue(options.evalEvery) && step < options.steps)
      loop.keeper.afterValidation(loop.evaluate(options.evalBatches), /*isFinal=*/false);
    result.stopped = loop.isAskedToStop();
    if (isDue(options.saveEvery) || result.stopped || trainer.stepsRun() >= options.steps)
      loop.keeper.save();
  }
  if (options.validation && !result.stopped) {
    result.validation = loop.evaluate(0);
    loop.keeper.afterValidation(*result.validation, /*isFinal=*/true);
  }
  return result;
}

void checkOutcome(const Loop& loop, const TrainResult& result) {
  loop.skips.check(result.lastStep);
  if (!std::isfinite(result.lastStep.loss) || loop.keeper.hasDiverged() ||
      (result.validation && !std::isfinite(result.validation->loss)))
    throw DivergenceError(fmt::format("the run ends with a loss that is not finite; {}", kAdvice),
                          result.lastStep);
}

} // namespace

TrainResult train(Trainer& trainer, const Data& data, const TrainOptions& options) {
  if (options.steps < 0 || options.evalEvery < 0 || options.evalBatches < 0 ||
      options.saveEvery < 0)
    refuse("steps, evalEvery, evalBatches and saveEvery cannot be negative");
  if (options.validation) {
    Trainer::Impl::of(trainer).needEvaluation("validate");
    checkEnds(*options.validation);
  } else if (options.evalEvery > 0) {
    refuse("evalEvery needs validation data");
  }
  if (options.checkpoints)
    options.checkpoints->checkNotAhead(trainer);
  else if (options.saveEvery > 0)
    refuse("saveEvery needs a folder for the checkpoints");

  Loop loop(trainer, data, options);
  try {
    const TrainResult result = runSteps(loop, trainer, options);
    if (!result.stopped)
      checkOutcome(loop, result);
    return result;
  } catch (...) {
    // A GPU or a job that has failed inside a step refuses all later calls, so no half of an update
    // is saved.
    loop.keeper.trySave();
    throw;
  }
}

} // namespace ingot
