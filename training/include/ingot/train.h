#pragma once

#include <ingot/checkpoint.h>
#include <ingot/data.h>
#include <ingot/trainer.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace ingot {

struct StepReport : StepResult {
  /// The tokens or samples in this step on all ranks, without padding.
  int64_t tokens = 0;
  /// Wall time, the reading of the data included.
  double milliseconds = 0;
};

struct Validation {
  /// The steps that the trainer had run.
  int64_t step = 0;
  /// The mean loss over all targets, however they fall into batches.
  double loss = 0;
  /// The tokens or samples that were evaluated, without padding.
  int64_t tokens = 0;
  /// A language model's token accuracy: the share of the labels that are its likeliest token.
  std::optional<double> accuracy = {};
};

struct ValidateOptions {
  /// Evaluates only the first so many micro-batches; 0: a whole epoch.
  int64_t batches = 0;
  /// The step whose loss to evaluate. Default: the first.
  std::string step = {};
  /// Called after each micro-batch.
  std::function<void(int64_t done, int64_t total)> onBatch = {};
};

/// The loss on `data` with dropout off. Changes no bit of training. Data ranks share out the
/// micro-batches, and all get the result that a single rank would.
Validation validate(Trainer& trainer, const Data& data, const ValidateOptions& options = {});

struct TrainOptions {
  /// Trains until `Trainer::stepsRun` reaches this, so a second call goes on where the first ended.
  int64_t steps = 0;
  /// Step s, from 0, accumulates the data's micro-batches [s, s + 1) * microBatches. After
  /// `Trainer::load`, the steps go on from the checkpoint's position in the data.
  /// Each of D data ranks takes every D-th micro-batch, so D must divide this.
  int microBatches = 1;
  /// Which of the program's steps to run. Default: the first.
  std::string step = {};

  /// Evaluated whole after the last step.
  const Data* validation = nullptr;
  /// Also validates every so many steps; 0: never.
  int64_t evalEvery = 0;
  /// The micro-batches of each `evalEvery` evaluation; 0: all.
  int64_t evalBatches = 0;
  /// Validates the averaged weights; see `Trainer::withAveragedWeights`.
  bool validatesAverages = false;
  /// Also validates before a run's first step, on `evalBatches`. A `Run` always does.
  bool validatesFirst = false;

  std::function<void(const StepReport&)> onStep = {};
  std::function<void(const Validation&)> onValidation = {};
  /// Called after each micro-batch of an evaluation.
  std::function<void(int64_t done, int64_t total)> onValidationBatch = {};

  /// Gets a checkpoint after the last step, at each new lowest validation loss, and before the run
  /// stops on request or with an exception.
  CheckpointFolder* checkpoints = nullptr;
  /// Also saves every so many steps; 0: never.
  int64_t saveEvery = 0;
  /// Goes into each checkpoint.
  Metadata metadata = {};
  std::function<void(const CheckpointInfo&)> onSave = {};
  /// Asked after each step; it might read a flag that your signal handler sets. If it is true on
  /// any rank, all save and return. Either every rank sets this callback or none does.
  std::function<bool()> shouldStop = {};
};

struct TrainResult {
  StepReport lastStep;
  /// The final evaluation, if there is validation data.
  std::optional<Validation> validation;
  /// `shouldStop` ended the run, and there was no final evaluation.
  bool stopped = false;
};

/// The training loop. It prints nothing: report through the callbacks, for example to a Log.
/// It ends with a DivergenceError if it has skipped most of its steps, or its loss is not finite.
TrainResult train(Trainer& trainer, const Data& data, const TrainOptions& options);

} // namespace ingot
