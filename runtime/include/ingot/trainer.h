#pragma once

#include <ingot/batch.h>
#include <ingot/error.h>
#include <ingot/program.h>
#include <ingot/schedule.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

struct TrainerOptions {
  /// Decides the initial weights and every dropout mask.
  uint64_t seed = 0;
  /// 0: one for each core that this process may use. The count changes no bit of any result.
  int threads = 0;
  /// The rate of every step. Without one, each keeps the rate its optimizer was declared with.
  Schedule schedule = {};
  /// This many skipped steps in a row throw an Error.
  int maxSkips = 50;
};

struct StepResult {
  /// Counts this trainer's steps from 1, skipped ones too.
  int64_t step = 0;
  float loss = 0;
  /// The global L2 norm of the gradients, before clipping.
  float gradNorm = 0;
  float rate = 0;
  /// The scale that this step's backward pass started from.
  float lossScale = 1;
  /// A gradient was not finite, so nothing but the loss scale changed.
  bool skipped = false;
};

/// Ends a streak of `TrainerOptions::maxSkips` skipped steps.
class DivergenceError : public Error {
public:
  DivergenceError(const std::string& message, const StepResult& lastStep)
      : Error(message), lastStep(lastStep) {}

  StepResult lastStep;
};

struct Evaluation {
  float loss = 0;
  /// The targets that the loss is a mean over; 1 for a loss without a count.
  float count = 0;
};

/// A model's named outputs. Integers and booleans are converted.
using Outputs = std::map<std::string, std::vector<float>, std::less<>>;

/// A program with its state: it allocates the plan's bytes once and initialises the weights.
///
/// Where a method takes the name of a `step`, an empty name means the first. A call that throws
/// InputError has changed nothing. One thread at a time may use a Trainer.
class Trainer {
public:
  explicit Trainer(const Program& program, const TrainerOptions& options = {});
  Trainer(Trainer&& other) noexcept;
  Trainer& operator=(Trainer&& other) noexcept;
  ~Trainer();

  /// One update from one batch. Allocates nothing, except on a GPU in the first step with each
  /// number of micro-batches.
  StepResult step(const Batch& batch, std::string_view step = {});
  /// One update from the gradients of several micro-batches.
  StepResult accumulate(std::span<const Batch> microBatches, std::string_view step = {});

  /// `accumulate` in two halves, so that the host can get the next step ready while a GPU works.
  /// `stage` takes the micro-batches, which must stay unchanged until their step starts.
  /// `runStaged` starts it, calls `meanwhile`, and waits. Of this trainer, `meanwhile` may call
  /// only `stage`.
  void stage(std::span<const Batch> microBatches, std::string_view step = {});
  StepResult runStaged(const std::function<void()>& meanwhile = {});
  /// Whether micro-batches are waiting for `runStaged`.
  bool isStaged() const;

  /// A step's loss with dropout off. Changes nothing.
  Evaluation evaluate(const Batch& batch, std::string_view step = {});
  /// The graph's outputs with dropout off. Needs only the inputs that they depend on.
  Outputs predict(const Batch& batch);

  /// A parameter or a state of the user's, by path.
  std::vector<float> get(std::string_view path) const;
  void set(std::string_view path, std::span<const float> values);
  /// Sets each of this program's parameters from the parameter or state at `prefix + path` there.
  void copyParameters(const Trainer& from, std::string_view prefix = {});

  /// The latest gradient of a parameter or of an input in `StepOptions::inputGradients`: unscaled
  /// and not clipped. Zero for a parameter that the step does not train.
  std::vector<float> gradient(std::string_view name, std::string_view step = {}) const;
  /// An output in `StepOptions::outputs`, from the step's latest micro-batch.
  std::vector<float> output(std::string_view name, std::string_view step = {}) const;

  /// "rate", "weight_decay", "clip", the optimizer's own ("beta1") and the loss scaler's
  /// ("loss_scale", "scale_interval"). They are data: changing one compiles nothing. Setting
  /// "rate" ends the step's schedule.
  double hyperparameter(std::string_view name, std::string_view step = {}) const;
  void setHyperparameter(std::string_view name, double value, std::string_view step = {});
  void setSchedule(Schedule schedule, std::string_view step = {});

  /// The steps so far, skipped ones too.
  int64_t stepsRun() const;
  const Program& program() const;
  /// What the trainer took from the system for tensors.
  uint64_t allocatedBytes() const;

private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

} // namespace ingot
