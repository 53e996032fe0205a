#pragma once

#include <ingot/batch.h>
#include <ingot/error.h>
#include <ingot/program.h>
#include <ingot/ranks.h>
#include <ingot/schedule.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

class Data;
struct CheckpointInfo;
struct Profile;

struct TrainerOptions {
  /// Decides the initial weights and every dropout mask.
  uint64_t seed = 0;
  /// 0: one for each core that this process may use, shared out among the ranks of a machine. The
  /// count changes no bit of any result.
  int threads = 0;
  /// The learning rate schedule of every step. Without one, the optimizer's own rate stays.
  Schedule schedule = {};
  /// This many skipped steps in a row throw an Error.
  int maxSkips = 50;
  /// A rank that has waited this long for another throws an Error, and its exit ends the job.
  double timeoutSeconds = kDefaultTimeoutSeconds;
  /// A frozen weight that is held in 16 bits keeps the rest of its f32 bits in a temporary file.
  /// Without that file, `get` gives such a weight rounded and `save` refuses it.
  bool keepOriginals = true;
  /// On a GPU: times the libraries' kernels and takes the fastest that is admitted, where the
  /// default is the first. The last bits of results then depend on that timing. A checkpoint's
  /// choices win.
  bool tune = false;
};

struct StepResult {
  /// Counts this trainer's steps from 1, skipped ones too.
  int64_t step = 0;
  float loss = 0;
  /// The global L2 norm of the gradients, before clipping.
  float gradNorm = 0;
  /// The learning rate.
  float rate = 0;
  /// The scale that this step's backward pass started from.
  float lossScale = 1;
  /// A gradient or a new weight was not finite, so nothing but the loss scale changed.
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
  /// The labels of a language model that count, and how many of them are its likeliest token. 0
  /// unless the loss has one cross-entropy and reads only "ids", "labels" and "documents".
  float labels = 0;
  float hits = 0;
};

/// A model's named outputs, as floats. An integer that no float holds is NaN there.
class Outputs : public std::map<std::string, std::vector<float>, std::less<>> {
public:
  using map::map;

  /// Throws an InputError for an output with such an integer.
  const std::vector<float>& at(const std::string& name) const;
  std::vector<float>& at(const std::string& name);
  /// An i32 or boolean output, exactly.
  const std::vector<int32_t>& integers(std::string_view name) const;

  void addIntegers(const std::string& name, std::vector<int32_t> values);

private:
  std::map<std::string, std::vector<int32_t>, std::less<>> integers_;
};

/// A step that `Trainer::advance` has begun. The numbers count all ranks' micro-batches.
struct PartialStep {
  std::string step;
  int done = 0;
  int microBatches = 0;
};

struct SaveOptions {
  /// Text of your own, in UTF-8, which comes back in `CheckpointInfo::metadata`.
  Metadata metadata = {};
  /// The training data, whose fingerprint is kept.
  const Data* data = nullptr;
  /// For a loop of your own. Default: `Trainer::dataPosition` for steps like the latest.
  std::optional<int64_t> dataPosition = {};
};

struct LoadOptions {
  /// The training data. The checkpoint is refused if it was saved with other data.
  const Data* data = nullptr;
  /// Keys of `Program::metadata` whose values may differ from the checkpoint's.
  std::vector<std::string> changedKeys = {};
};

struct WeightsOptions {
  /// Parameters that the source lacks stay as they are.
  bool allowMissing = false;
  /// The source may have parameters that the program lacks.
  bool allowUnused = false;
  /// Takes the averaged weights of a checkpoint whose optimizer keeps them.
  bool averaged = false;
  /// For a PEFT adapter: the folder of its model, which is loaded too. Default: the one it names.
  std::filesystem::path base = {};
};

/// A program with its state: it allocates the plan's bytes once and initialises the weights.
///
/// Where a method takes the name of a `step`, an empty name means the first, and the name of a
/// further shape means its step, on inputs of that shape. A call that throws InputError has changed
/// nothing. One thread at a time may use a Trainer.
///
/// A program of several ranks needs as many processes, and all must make the same calls in the same
/// order. Each data rank feeds its own micro-batches, and ranks that split a layer between them
/// feed the same. Bad input on one rank throws on all. Parameters and their gradients are whole
/// tensors.
class Trainer {
public:
  explicit Trainer(const Program& program, const TrainerOptions& options = {});
  Trainer(Trainer&& other) noexcept;
  Trainer& operator=(Trainer&& other) noexcept;
  ~Trainer();

  /// One update from one batch. Allocates nothing, except on a GPU in the first step with each
  /// number of micro-batches.
  StepResult step(const Batch& batch, std::string_view step = {});
  /// One update from the gradients of several micro-batches. Among D data ranks, the one at
  /// position d gives the step's micro-batches d, d + D, ...
  StepResult accumulate(std::span<const Batch> microBatches, std::string_view step = {});

  /// `accumulate` in two halves, so that the host can get the next step ready while a GPU works.
  /// `stage` takes the micro-batches, which must stay unchanged until their step starts.
  /// `runStaged` starts it, calls `meanwhile`, and waits. `stage` is the only method of this
  /// trainer that `meanwhile` may call.
  void stage(std::span<const Batch> microBatches, std::string_view step = {});
  StepResult runStaged(const std::function<void()>& meanwhile = {});
  /// Whether micro-batches are waiting for `runStaged`.
  bool isStaged() const;

  /// Runs a step only until `count` of its micro-batches are done, so that it can be saved there.
  /// `advance` or `accumulate` goes on with it, and each takes all the step's micro-batches, since
  /// the loss is a mean over all their targets. An index out of range abandons the step.
  void advance(std::span<const Batch> microBatches, int count, std::string_view step = {});
  std::optional<PartialStep> partialStep() const;
  /// Forgets a step that is staged or partial, as if it had not begun.
  void abandonStep();

  /// None of the next three changes a bit of training, but through a state that a function assigns.
  /// Each call draws new random numbers, which follow from the seed, `stepsRun` and the count of
  /// such calls since the latest step.
  ///
  /// A step's loss with dropout off.
  Evaluation evaluate(const Batch& batch, std::string_view step = {});
  /// The graph's outputs with dropout off. Needs only the inputs that they depend on.
  Outputs predict(const Batch& batch);
  /// Runs a function of `Graph::function` on its own inputs, with dropout off.
  Outputs call(std::string_view function, const Batch& batch = {});

  /// A parameter or a state of the user's, by path. A frozen weight comes back as it was set,
  /// however it is held.
  std::vector<float> get(std::string_view path) const;
  void set(std::string_view path, std::span<const float> values);
  /// The same for an i32 or boolean state. `get` refuses an integer that no float holds.
  std::vector<int32_t> getIntegers(std::string_view path) const;
  void setIntegers(std::string_view path, std::span<const int32_t> values);
  /// Sets each of this program's parameters from the parameter or state at `prefix + path` in
  /// `from`. Each state, such as running statistics, comes from `prefix + path` too, or else from
  /// `path`. A state that neither path has in the same shape and type stays as it is.
  void copyParameters(const Trainer& from, std::string_view prefix = {});

  /// Runs `body` with the averages of an `averaged` optimizer in place of their weights, to
  /// evaluate, predict or copy them. It may not step, save or load. Changes no bit of training.
  void withAveragedWeights(const std::function<void()>& body);

  /// The latest gradient of a parameter or of an input in `StepOptions::inputGradients`: unscaled
  /// and not clipped. Zero for a parameter that the step does not train.
  std::vector<float> gradient(std::string_view name, std::string_view step = {}) const;
  /// An output in `StepOptions::outputs`, from the step's latest micro-batch.
  std::vector<float> output(std::string_view name, std::string_view step = {}) const;
  std::vector<int32_t> outputIntegers(std::string_view name, std::string_view step = {}) const;

  /// "rate" (the learning rate), "weight_decay", "clip", the optimizer's own ("beta1") and the loss
  /// scaler's
  /// ("loss_scale", "scale_interval"). They are data: changing one compiles nothing. Setting
  /// "rate" ends the step's schedule.
  double hyperparameter(std::string_view name, std::string_view step = {}) const;
  void setHyperparameter(std::string_view name, double value, std::string_view step = {});
  void setSchedule(Schedule schedule, std::string_view step = {});

  /// Writes a checkpoint, a folder with all that the next steps depend on but the schedule. It
  /// appears whole or not at all, and may replace an earlier one. See <ingot/checkpoint.h>.
  CheckpointInfo save(const std::filesystem::path& path, const SaveOptions& options = {}) const;
  /// Goes on from a checkpoint, or from the newest one in a run's folder. Its seed and
  /// hyperparameters replace this trainer's.
  CheckpointInfo load(const std::filesystem::path& path, const LoadOptions& options = {});
  /// Sets only the parameters, and those of the user's states that the source has. `path` is as
  /// for `load`, a Hugging Face folder, or a safetensors file of f32, f16 or bf16 tensors that are
  /// named by their paths.
  void loadWeights(const std::filesystem::path& path, const WeightsOptions& options = {});

  /// Times every kernel of the steps that follow, which changes no bit of them. The first
  /// `tracedSteps` are also kept event by event. See <ingot/profile.h>.
  void startProfile(int tracedSteps = 3);
  /// Ends the profile. On a CPU it takes a moment to measure what the machine can do at best.
  Profile stopProfile();

  /// The steps so far, skipped ones too.
  int64_t stepsRun() const;
  uint64_t seed() const;
  /// The micro-batch of the data that the next step starts at, if each step since the start, or
  /// since the checkpoint that was loaded, took `microBatches` on all ranks together.
  int64_t dataPosition(int microBatches) const;
  const Program& program() const;
  /// This process's position among `Program::dataRanks`.
  int dataRank() const;
  double timeoutSeconds() const;
  /// What the trainer took from the system for tensors.
  uint64_t allocatedBytes() const;

  /// Defined only inside the runtime.
  class Impl;

private:
  std::unique_ptr<Impl> impl_;
};

} // namespace ingot
